//! The keys of `rollsync mirror --json` and `mirrors.toml`, and the bytes that a push stores.
//!
//! serde derives keys and field order from Rust types, so a refactoring can change them silently.

use std::fs;

use serde_json::Value;

use crate::parsers::store_format::parse_header_len;
use crate::support::{TestDirectory, generate_seeded_bytes};

/// A directory with a store on the hosts `a`, `b` and `c`, which holds the version `tree@1`.
fn create_store() -> TestDirectory {
    let directory = TestDirectory::in_memory();
    directory.run_checked("mkdir tree; rollsync mirror init a=a b=b c=c");
    directory.write("tree/file", &generate_seeded_bytes(1, 1 << 20));
    directory.run_checked("rollsync mirror push tree tree");
    directory
}

/// Runs `rollsync mirror --json ARGUMENTS`, and parses each output line. The exit status is
/// ignored.
fn run_json(directory: &TestDirectory, arguments: &str) -> Vec<Value> {
    let output = directory.run(&format!("rollsync mirror --json {arguments}"));
    let stdout = String::from_utf8(output.stdout).unwrap();
    let lines = stdout.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The keys of `object` in order, separated by spaces.
#[track_caller]
fn list_keys(object: &Value) -> String {
    let keys = object.as_object().unwrap().keys();
    Vec::from_iter(keys.map(String::as_str)).join(" ")
}

/// The keys of the first finding of the given `variant` in the output of `verify`.
#[track_caller]
fn list_finding_keys(directory: &TestDirectory, variant: &str) -> String {
    let report = run_json(directory, "verify").remove(0);
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["finding"] == variant);
    list_keys(finding.unwrap())
}

const VERSION_KEYS: &str = "name number id time files bytes complete";
const MOVEMENT_KEYS: &str = "replicas bytes total_replicas";
const REPACK_KEYS: &str = "copied_replicas copied_bytes repacked_bytes copied_records \
                           deleted_packs deleted_bytes postponed_bytes dropped_hosts findings seconds";

#[test]
fn init_json_keys() {
    let directory = TestDirectory::in_memory();
    let report = run_json(&directory, "init a=a b=b --weight b=2 --zone b=home").remove(0);
    assert_eq!(
        list_keys(&report),
        "store generation replicas hosts seconds"
    );
    assert_eq!(list_keys(&report["hosts"][0]), "name location");
    assert_eq!(list_keys(&report["hosts"][1]), "name location weight zone");
}

#[test]
fn push_json_keys() {
    let report = run_json(&create_store(), "push tree tree").remove(0);
    assert_eq!(
        list_keys(&report),
        "version replicas uploaded_blocks uploaded_bytes seconds"
    );
    assert_eq!(list_keys(&report["version"]), VERSION_KEYS);
}

#[test]
fn pull_json_keys() {
    let report = run_json(&create_store(), "pull tree output").remove(0);
    assert_eq!(
        list_keys(&report),
        "version complete files deleted fetched_bytes failures findings seconds"
    );
}

#[test]
fn list_json_keys() {
    let directory = create_store();
    assert_eq!(list_keys(&run_json(&directory, "list")[0]), VERSION_KEYS);

    directory.run_checked(r"ln -s $'\xff' tree/$'\xff'; rollsync mirror push tree tree");
    let entries = run_json(&directory, "list tree@2");
    assert_eq!(
        Vec::from_iter(entries.iter().map(list_keys)),
        [
            "path type bytes mode modified",
            "path type bytes mode modified",
            "path path_hex type bytes mode modified target target_hex",
        ]
    );
}

#[test]
fn status_json_keys() {
    let report = run_json(&create_store(), "status").remove(0);
    assert_eq!(
        list_keys(&report),
        "hosts replicas versions blocks lost_files unused_bytes surplus_bytes to_repair seconds"
    );
    assert_eq!(
        list_keys(&report["hosts"][0]),
        "name location fault leaving packs blocks bytes lacking"
    );
    assert_eq!(list_keys(&report["to_repair"]), MOVEMENT_KEYS);
}

#[test]
fn verify_json_keys() {
    let directory = create_store();
    let report = run_json(&directory, "verify").remove(0);
    assert_eq!(list_keys(&report), "findings seconds");

    directory.run_checked("touch a/forgotten/$(ls a/versions)");
    assert_eq!(
        list_finding_keys(&directory, "minority_marker"),
        "finding host object version"
    );

    directory.run_checked("rm a/forgotten/* a/manifests/* a/packs/* b/packs/*; rm -r c");
    for (variant, expected_keys) in [
        ("unreachable", "finding host reason"),
        ("damaged", "finding host object"),
        ("lost", "finding version path"),
    ] {
        assert_eq!(list_finding_keys(&directory, variant), expected_keys);
    }
}

#[test]
fn add_json_keys() {
    let directory = create_store();
    let report = run_json(&directory, "add d=d").remove(0);
    assert_eq!(list_keys(&report), format!("{MOVEMENT_KEYS} seconds"));
    assert_eq!(
        list_finding_keys(&directory, "lacking"),
        "finding host blocks"
    );
}

#[test]
fn remove_and_repair_json_keys() {
    let directory = create_store();
    let report = run_json(&directory, "remove c").remove(0);
    assert_eq!(list_keys(&report), format!("{MOVEMENT_KEYS} seconds"));

    let report = run_json(&directory, "repair").remove(0);
    assert_eq!(list_keys(&report), REPACK_KEYS);
    assert_eq!(
        list_keys(&report["dropped_hosts"][0]),
        "name location is_cleared"
    );
}

#[test]
fn forget_and_prune_json_keys() {
    let directory = create_store();
    let report = run_json(&directory, "forget tree@1").remove(0);
    assert_eq!(list_keys(&report), "forgotten seconds");
    assert_eq!(list_keys(&run_json(&directory, "prune")[0]), REPACK_KEYS);
}

#[test]
fn config_file_keys() {
    let directory = TestDirectory::in_memory();
    directory.run_checked("rollsync mirror init a=a b=b c=c --weight c=2 --zone c=home");
    directory.run_checked("rollsync mirror remove c");
    let text = String::from_utf8(directory.read("mirrors.toml")).unwrap();
    let config: Value = toml::from_str(&text).unwrap();
    let list_sorted_keys = |table: &Value| {
        let mut table = table.clone();
        table.sort_all_objects();
        list_keys(&table)
    };
    assert_eq!(list_sorted_keys(&config), "generation hosts replicas store");
    assert_eq!(list_sorted_keys(&config["hosts"][0]), "location name");
    assert_eq!(
        list_sorted_keys(&config["hosts"][2]),
        "leaving location name weight zone"
    );
}

/// A store on the host `a`, with one version of an 8-byte file. Also returns the JSON of the push.
fn create_single_file_store() -> (TestDirectory, Value) {
    let directory = TestDirectory::in_memory();
    directory.write("file", b"rollsync");
    directory.run_checked("rollsync mirror init --replicas 1 a=a --weight a=3 --zone a=home");
    let report = run_json(&directory, "push name file").remove(0);
    (directory, report)
}

/// The name and content of the first object in the directory `path`.
fn read_object(directory: &TestDirectory, path: &str) -> (String, Vec<u8>) {
    let mut entries = fs::read_dir(directory.path(path)).unwrap();
    let entry = entries.next().unwrap().unwrap();
    let name = entry.file_name().into_string().unwrap();
    (name, fs::read(entry.path()).unwrap())
}

fn concat_with_crc(fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = fields.concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn encode_value(value: impl serde::Serialize) -> Vec<u8> {
    postcard::to_vec(&value).unwrap()
}

/// The ID of the manifest block with the content `manifest`.
fn compute_manifest_id(manifest: &[u8]) -> [u8; 32] {
    let key = blake3::derive_key("rollsync mirror store 2 manifest block ID", &[]);
    blake3::keyed_hash(&key, manifest).into()
}

/// The stored form and the content of the manifest in the store of [`create_single_file_store`].
fn read_manifest(directory: &TestDirectory) -> (Vec<u8>, Vec<u8>) {
    let (name, pack) = read_object(directory, "a/packs");
    let stored = pack[parse_header_len(&name)..pack.len() - b"rollsync".len()].to_vec();
    let content = zstd::decode_all(&stored[..]).unwrap_or_else(|_| stored.clone());
    (stored, content)
}

#[test]
fn pack_bytes() {
    let (directory, _) = create_single_file_store();
    let (name, pack) = read_object(&directory, "a/packs");
    let (stored, manifest) = read_manifest(&directory);
    let header = concat_with_crc(&[
        b"\x89RSP\x02",
        &[2], // Entry count.
        &compute_manifest_id(&manifest),
        &encode_value((manifest.len(), stored.len())),
        &[1, 0, 0], // Of a manifest, no weak sum, no delta.
        blake3::hash(b"rollsync").as_bytes(),
        &[8, 8],    // Length, stored length.
        &[0, 0, 0], // Of a file, no weak sum, no delta.
    ]);
    assert_eq!(pack, [&header, &stored, &b"rollsync"[..]].concat());
    let checksum = crc32fast::hash(&pack);
    assert_eq!(
        name[24..],
        format!("-{}-{}-{checksum:08x}", header.len(), stored.len())
    );
}

#[test]
fn layout_bytes() {
    let (directory, _) = create_single_file_store();
    let config = rollsync::mirror::Config::read(&directory.path("mirrors.toml")).unwrap();
    let fields = [
        &encode_value(&config.store)[..],
        b"\x01a",   // This host.
        &[1, 1, 1], // Generation, replica count, host count.
        b"\x01a",
        &encode_value(&config.hosts[0].location),
        &[3],            // Weight.
        b"\x01\x04home", // Zone.
        &[0],            // Not leaving.
    ];
    let expected = concat_with_crc(&[
        b"\x89RSL\x02",
        &[0], // No wrapped key.
        &encode_value(fields.concat()),
    ]);
    assert_eq!(directory.read("a/layout/current"), expected);
}

#[test]
fn version_record_bytes() {
    let (directory, report) = create_single_file_store();
    let id = report["version"]["id"].as_str().unwrap();
    let time = report["version"]["time"].as_str().unwrap();
    let time: jiff::Timestamp = time.parse().unwrap();
    let expected = concat_with_crc(&[
        b"\x89RSV\x02",
        b"\x04name",
        &[1], // Version number.
        &encode_value(id),
        &encode_value((time.as_second(), time.subsec_nanosecond() as u32)),
        &[1, 8, 1], // File count, byte count, complete.
    ]);
    assert_eq!(
        read_object(&directory, "a/versions"),
        (format!("name@1@{id}"), expected)
    );
}

/// Unit tests pin the file list, whose owner and group depend on the user who runs this test.
#[test]
fn manifest_bytes() {
    let (directory, _) = create_single_file_store();
    let (name, root) = read_object(&directory, "a/manifests");
    let (_, records) = read_manifest(&directory);
    let run_id = u32::from_str_radix(&name["name@1@".len() + 10..][..8], 16).unwrap();
    let expected_root = concat_with_crc(&[
        b"\x89RSM\x02",
        &encode_value(&name),
        &[1, 8, 1], // File count, byte count, complete.
        &[1],       // Run count.
        &run_id.to_be_bytes(),
        &[1, 0], // Piece count, block piece.
        &compute_manifest_id(&records),
        &encode_value(records.len()),
    ]);
    assert_eq!(root, expected_root);

    let block_id = blake3::hash(b"rollsync");
    let expected_start = [
        &[37, 0, 0, 0][..], // Record length.
        &[0, 1, 0],         // Pieces record, piece count, block piece.
        block_id.as_bytes(),
        &[8, 1], // Block length, end of file.
    ];
    assert_eq!(records[..41], expected_start.concat());
}
