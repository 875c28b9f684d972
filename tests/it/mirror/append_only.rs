//! `serve --append-only`, and the optional folders.

use std::io::{self, ErrorKind};

use rollsync::mirror::{Access, Folder, Host, Object, Opener, Span};

use super::run_script_in;
use crate::support::{ROLLSYNC, TestDirectory};

/// A directory with the remote shell `forced`, whose server is confined to `root`.
fn create_server_directory() -> TestDirectory {
    let directory = TestDirectory::in_memory();
    directory.run_checked(&format!(
        "mkdir root; printf '#!/bin/sh\\nexec {ROLLSYNC} serve --append-only --root %s\\n' $PWD/root >forced; chmod +x forced"
    ));
    directory
}

fn connect_host(directory: &TestDirectory, path: &str) -> Box<dyn Host> {
    let mut access = Access::default();
    access.shell.command = directory.path("forced").into();
    access.open(&format!("host:{path}")).unwrap()
}

#[track_caller]
fn assert_denied(result: io::Result<()>, expected_operation: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    let expected = format!("the server is append-only, so it does not {expected_operation}");
    assert_eq!(error.to_string(), expected);
}

#[test]
fn objects_can_be_added_but_not_replaced_or_deleted() {
    let directory = create_server_directory();
    let host = connect_host(&directory, "store");
    host.create().unwrap();
    let names = ["object".to_owned()];
    for folder in [
        Folder::Layout,
        Folder::Packs,
        Folder::Manifests,
        Folder::Versions,
        Folder::Index,
        Folder::Leases,
    ] {
        let path = format!("{}/object", folder.name());
        host.write(folder, "object", &[b"first"]).unwrap();
        host.write(folder, "object", &[b"fi", b"rst"]).unwrap();
        for content in [&b"other"[..], b"first and more", b""] {
            let result = host.write(folder, "object", &[content]);
            assert_denied(result, &format!("replace {path}"));
        }
        assert_eq!(directory.read(&format!("root/store/{path}")), b"first");

        let result = host.delete(folder, &names);
        if matches!(folder, Folder::Index | Folder::Leases) {
            result.unwrap();
            assert_eq!(host.list(folder).unwrap(), []);
        } else {
            assert_denied(result, &format!("delete from {}/", folder.name()));
            assert_eq!(host.list(folder).unwrap().len(), 1);
        }
    }
    for folder in [Folder::Forgotten, Folder::Doomed] {
        let result = host.write(folder, "object", &[]);
        assert_denied(result, &format!("write to {}/", folder.name()));
        let result = host.delete(folder, &names);
        assert_denied(result, &format!("delete from {}/", folder.name()));
        assert_eq!(host.list(folder).unwrap(), []);
    }
}

#[test]
fn one_of_several_concurrent_writers_succeeds() {
    let directory = create_server_directory();
    let hosts = [(); 4].map(|()| connect_host(&directory, "store"));
    hosts[0].create().unwrap();
    for name in (0..20).map(|number| number.to_string()) {
        let name = &name;
        let successes: Vec<u8> = std::thread::scope(|scope| {
            let writers = Vec::from_iter((0..).zip(&hosts).map(|(byte, host)| {
                scope.spawn(move || {
                    host.write(Folder::Versions, name, &[&[byte]])
                        .map(|()| byte)
                })
            }));
            let results = writers.into_iter().map(|writer| writer.join().unwrap());
            results.flatten().collect()
        });
        let content = directory.read(&format!("root/store/versions/{name}"));
        assert_eq!(successes, content);
    }
}

#[test]
fn a_directory_that_is_not_a_store_is_not_modified() {
    let directory = create_server_directory();
    directory.run_checked("mkdir -p root/site/index; echo text >root/site/index/page");
    let host = connect_host(&directory, "site");
    for result in [
        host.create(),
        host.write(Folder::Index, "new", &[]),
        host.delete(Folder::Index, &["page".into()]),
    ] {
        assert_denied(result, "modify a directory that is not a store");
    }
    let paths = directory.run_checked("find root/site/*");
    assert_eq!(paths.trim(), "root/site/index\nroot/site/index/page");
}

#[test]
fn push_and_pull_work_but_forget_and_sync_change_nothing() {
    run_script_in(
        &create_server_directory(),
        r#"export RSYNC_RSH=$PWD/forced; mirror init --replicas 1 a=host:store
           generate_bytes 100K >f; mirror push f f; echo more >>f; mirror push f f; mirror pull f out; cmp f out
           cp -a root before
           assert_fails 1 append-only mirror forget f@1
           assert_fails 1 append-only mirror forget f --keep-last 1
           assert_fails 1 read-only sync f host:copy
           assert_fails 1 read-only sync -a --remove-source-files host:store/ moved
           diff -r -x index -x leases root before
           assert_equal $(mirror list f | wc -l) 3"#,
    );
}

#[test]
fn a_missing_optional_namespace_is_empty_until_a_write_creates_it() {
    let directory = create_server_directory();
    let host = connect_host(&directory, "store");
    host.create().unwrap();
    directory.run_checked("rmdir root/store/{index,leases}; chmod 750 root/store/packs");
    let span = Span {
        name: "object".into(),
        range: 0..1,
    };
    for folder in [Folder::Index, Folder::Leases] {
        assert_eq!(host.list(folder).unwrap(), []);
        assert_eq!(
            host.read(folder, std::slice::from_ref(&span)).unwrap(),
            [None]
        );
        host.delete(folder, &["object".into()]).unwrap();
        host.write(folder, "object", &[b"x"]).unwrap();
        assert_eq!(host.list(folder).unwrap().len(), 1);
    }
    let modes = directory.run_checked("stat -c %a root/store/{index,leases,packs}");
    assert_eq!(modes.trim(), "700\n700\n750");
}

#[test]
fn results_of_several_batches_are_in_order() {
    let directory = create_server_directory();
    let host = connect_host(&directory, "store");
    host.create().unwrap();
    let content = crate::support::generate_seeded_bytes(1, 20_000);
    host.write(Folder::Index, "object", &[&content]).unwrap();
    let spans = Vec::from_iter((0..content.len() as u64).map(|offset| Span {
        name: "object".into(),
        range: offset..offset + 1,
    }));
    let results = host.read(Folder::Index, &spans).unwrap();
    assert!(results.into_iter().flatten().flatten().eq(content.clone()));

    let mut names = Vec::from_iter((0..9000).map(|number| number.to_string()));
    names.push("object".into());
    let objects = Vec::from_iter(names.iter().map(|name| Object {
        name: name.clone(),
        len: content.len() as u64,
    }));
    let mut checksums = host.checksums(Folder::Index, &objects).unwrap();
    assert_eq!(checksums.pop(), Some(Some(crc32fast::hash(&content))));
    assert_eq!(checksums, [None; 9000]);
    host.delete(Folder::Index, &names).unwrap();
    assert_eq!(host.list(Folder::Index).unwrap(), []);
}
