//! One conformance suite for every backend, on real servers.

use rollsync::mirror::{self, Access, Object, Opener, Span};

use super::faults::check_backend_faults;
use super::memory_store::MemoryStore;
use super::run_script_in;
use crate::servers::Server;
use crate::support::{MIB, ROLLSYNC, TestDirectory, generate_seeded_bytes};

fn assert_conforms(opener: &dyn Opener, location: &str) {
    let host = opener.open(location).unwrap();
    let second_connection = opener.open(location).unwrap();
    let list_sorted = |directory| {
        let mut objects = second_connection.list(directory).unwrap();
        objects.sort();
        objects
    };
    let make_object = |name: &str, len: usize| Object {
        name: name.into(),
        len: len as u64,
    };
    let make_span = |name: &str, range| Span {
        name: name.into(),
        range,
    };
    assert_eq!(list_sorted(mirror::Folder::Layout), []);
    host.create().and_then(|()| host.create()).unwrap();

    let content = generate_seeded_bytes(1, 20 * MIB);
    host.write(
        mirror::Folder::Packs,
        "big",
        &[&content[..5], &[], &content[5..]],
    )
    .unwrap();
    host.write(mirror::Folder::Versions, "a.b_c-d@1", &[b"first"])
        .unwrap();
    host.write(mirror::Folder::Versions, "a.b_c-d@1", &[b"second"])
        .unwrap();
    assert_eq!(
        [
            list_sorted(mirror::Folder::Packs),
            list_sorted(mirror::Folder::Versions)
        ],
        [
            [make_object("big", content.len())],
            [make_object("a.b_c-d@1", 6)]
        ]
    );
    assert_eq!(
        second_connection
            .read(mirror::Folder::Versions, &[make_span("a.b_c-d@1", 0..6)])
            .unwrap(),
        [Some(b"second".into())]
    );

    let content_len = content.len() as u64;
    let spans = [
        make_span("big", 7..9),
        make_span("absent", 0..1),
        make_span("big", content_len - 1..content_len + 1),
        make_span("big", content_len..content_len + 1),
        make_span("big", 0..content_len),
    ];
    assert!(
        second_connection
            .read(mirror::Folder::Packs, &spans)
            .unwrap()
            == [
                Some(content[7..9].into()),
                None,
                None,
                None,
                Some(content.clone())
            ]
    );
    assert_eq!(
        second_connection
            .checksums(
                mirror::Folder::Packs,
                &[make_object("absent", 1), make_object("big", content.len())]
            )
            .unwrap(),
        [None, Some(crc32fast::hash(&content))]
    );

    // More objects than one page of an S3 listing.
    let names: Vec<String> = (0..1010).map(|index| format!("{index:04}")).collect();
    std::thread::scope(|scope| {
        let host = &host;
        for chunk in names.chunks(128) {
            scope.spawn(move || {
                for name in chunk {
                    host.write(mirror::Folder::Forgotten, name, &[&[]]).unwrap();
                }
            });
        }
    });
    assert!(
        list_sorted(mirror::Folder::Forgotten)
            .iter()
            .map(|object| &object.name)
            .eq(&names)
    );
    host.flush().unwrap();
    host.delete(mirror::Folder::Packs, &["absent".into(), "big".into()])
        .unwrap();
    assert_eq!(
        (
            list_sorted(mirror::Folder::Packs),
            list_sorted(mirror::Folder::Versions).len()
        ),
        (vec![], 1)
    );
}

/// Runs each command on the hosts `a`, `b` and `c`, whose locations start with `prefix`. Then does the
/// same for an encrypted store, in the subdirectory `encrypted`.
fn check_commands(directory: &TestDirectory, setup: &str, prefix: &str) {
    check_store_commands(
        directory,
        &format!("{setup}; size=12M; flag=--no-encrypt"),
        prefix,
    );
    let setup = format!(
        "{setup}; size=1M; flag=; mkdir encrypted; cd encrypted; export ROLLSYNC_PASSPHRASE=secret"
    );
    check_store_commands(directory, &setup, &format!("{prefix}encrypted-"));
    directory.run_checked("grep -x 'encrypted = true' encrypted/mirrors.toml");
}

fn check_store_commands(directory: &TestDirectory, setup: &str, prefix: &str) {
    run_script_in(
        directory,
        &format!(
            r#"{setup}; mirror init $flag a={prefix}a b={prefix}b here=here; mkdir t; generate_bytes $size >t/f; seq 99999 >t/g; mirror push t t
               echo more >>t/f; assert_equal $(get_json_number uploaded_blocks push t t) 1; assert_fails 1 'already holds the host a' mirror add c={prefix}a/
               mirror add c={prefix}c; mirror repair; mirror forget t@1; mirror prune; mirror verify --deep
               rm -r here mirrors.toml; mirror init c={prefix}c; mirror pull t out; diff -r t out"#
        ),
    );
}

#[test]
fn directory_and_memory_backends_conform() {
    let store = MemoryStore::new();
    assert_conforms(
        &Access::default(),
        store.path("new/store").to_str().unwrap(),
    );
    assert_conforms(&store, "/a");
    check_commands(&store.directory, "true", "$PWD/");
}

#[test]
fn ssh_backend_conforms() {
    let Some(sshd) = Server::start_sshd() else {
        return;
    };
    let mut access = Access::default();
    let store = MemoryStore::new();
    access.shell.command = sshd.get_ssh_command("free").into();
    access.shell.program = ROLLSYNC.into();
    assert_conforms(
        &access,
        &format!("127.0.0.1:{}", store.path("a store").display()),
    );
    let prefix = format!("127.0.0.1:{}", store.path("faults").display());
    check_backend_faults(&MemoryStore::with_backend(access, &prefix));
    check_commands(
        &sshd.directory,
        &format!("export RSYNC_RSH='{}'", sshd.get_ssh_command("forced")),
        "127.0.0.1:/",
    );
    run_script_in(
        &sshd.directory,
        &format!(
            "test -d root/c/packs; assert_fails 1 'host e' mirror -e '{}' add e=127.0.0.1:../e; test ! -e e",
            sshd.get_ssh_command("forced")
        ),
    );
}

#[test]
fn read_only_server_allows_only_pull() {
    run_script_in(
        &TestDirectory::new(),
        r#"mirror init --replicas 1 a=host:$PWD/a; generate_bytes 1M >f; mirror push f f
           printf '#!/bin/sh\nexec rollsync serve --read-only\n' >forced; chmod +x forced
           mirror -e ./forced pull f out; cmp f out; assert_fails 1 read-only mirror -e ./forced push f f; assert_fails 1 read-only mirror -e ./forced forget f@1
           assert_fails 1 'absent is not installed there' mirror --remote-path absent list"#,
    );
}

#[test]
fn no_object_is_uploaded_to_a_read_only_server() {
    let directory = TestDirectory::new();
    directory.run_checked(&format!(
        "printf '#!/bin/sh\\ntee %s | {ROLLSYNC} serve --read-only\\n' $PWD/requests >shell; chmod +x shell"
    ));
    let mut access = Access::default();
    access.shell.command = directory.path("shell").into();
    let host = access.open("host:store").unwrap();
    let error = host
        .write(
            mirror::Folder::Packs,
            "big",
            &[&generate_seeded_bytes(1, 4 * MIB)],
        )
        .unwrap_err();
    assert_eq!(error.to_string(), "the server is read-only");
    assert_eq!(host.list(mirror::Folder::Packs).unwrap(), []);
    assert!(directory.read("requests").len() < 1000);
}

#[cfg(feature = "s3")]
mod s3 {
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpListener, TcpStream};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    /// Starts a TCP proxy to `port`, and returns the proxy's port. While `disconnect_count` is
    /// positive, it closes a connection after 100 kB of responses and decrements the count.
    fn start_flaky_proxy(port: u16, disconnect_count: Arc<AtomicUsize>) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy_port = listener.local_addr().unwrap().port();
        let handle_client = move |client: TcpStream| {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let disconnect_count = Arc::clone(&disconnect_count);
            let mut requests = client.try_clone().unwrap();
            let mut upstream = server.try_clone().unwrap();
            std::thread::spawn(move || {
                std::io::copy(&mut requests, &mut upstream).and_then(|_| upstream.flush())
            });
            std::thread::spawn(move || {
                let has_copied = std::io::copy(&mut (&server).take(100_000), &mut &client).is_ok();
                if has_copied
                    && disconnect_count
                        .try_update(Relaxed, Relaxed, |disconnect_count| {
                            disconnect_count.checked_sub(1)
                        })
                        .is_err()
                {
                    let _ = std::io::copy(&mut &server, &mut &client);
                }
                client.shutdown(Shutdown::Both)
            });
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(handle_client));
        proxy_port
    }

    #[test]
    fn s3_backend_conforms_and_retries_or_reports_a_truncated_body() {
        let Some(server) = Server::start_s3() else {
            return;
        };
        let endpoint = Some(format!("http://127.0.0.1:{}", server.port));
        let access = Access {
            s3: Some(mirror::S3Access {
                endpoint,
                region: "us-east-1".into(),
                key: "test".into(),
                secret: "secret".into(),
                token: None,
            }),
            ..Access::default()
        };
        assert_conforms(&access, "s3://bucket/some prefix/é");
        check_backend_faults(&MemoryStore::with_backend(access, "s3://bucket/faults"));

        let format_exports = |port: u16| {
            format!(
                "export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=secret AWS_ENDPOINT_URL_S3=http://127.0.0.1:{port} AWS_SESSION_TOKEN="
            )
        };
        let directory = TestDirectory::new();
        let disconnect_count = Arc::new(AtomicUsize::new(3));
        let setup = format_exports(server.port);
        run_script_in(
            &directory,
            &format!(
                "{setup}; assert_fails 1 'passphrase.*--no-encrypt\\|--no-encrypt.*passphrase' mirror init a=s3://bucket/a here=here; test ! -e mirrors.toml; test ! -e here/layout/current"
            ),
        );
        check_commands(&directory, &setup, "s3://bucket/");
        let proxy_port = start_flaky_proxy(server.port, Arc::clone(&disconnect_count));
        directory.run_checked(&format!(
            "sed -i 's/:{}&/:{proxy_port}\\&/' mirrors.toml",
            server.port
        ));
        let proxy_setup = format_exports(proxy_port);
        run_script_in(
            &directory,
            &format!("{proxy_setup}; mirror pull t retried; diff -r t retried"),
        );
        assert_eq!(disconnect_count.swap(usize::MAX, Relaxed), 0);
        run_script_in(
            &directory,
            &format!(
                "{proxy_setup}; assert_fails 1 'a body ended early' mirror pull t cut; test ! -e cut/f
                 assert_fails 1 'NoSuchBucket' mirror add x=s3://absent/x; AWS_SECRET_ACCESS_KEY=wrong assert_fails 1 '403 Forbidden' mirror list
                 AWS_SECRET_ACCESS_KEY= assert_fails 1 'AWS_SECRET_ACCESS_KEY are not both set' mirror list"
            ),
        );
    }
}
