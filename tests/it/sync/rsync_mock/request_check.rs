//! A client checks a server's file list against the request.

use super::file_list::{Entry, encode_list};
use super::mock_sender::{serve_list, serve_lists};
use super::peer::Peer;

const UNREQUESTED: &str = "which was not requested";

#[test]
fn requested_names_are_accepted() {
    for source in ["src/file", "'src/f*'", "'s?c/[a-z]ile'"] {
        let outcome = serve_list(&format!("host:{source} dst/"), &[Entry::file("file")]);
        outcome.assert_exit(0, "").assert_changes(&["dst/file"]);
    }
}

#[test]
fn unrequested_names_are_rejected() {
    for source in ["src/file", "'src/f*'", "'src/{file}'", "'src/{f}*'"] {
        let arguments = format!("-r host:{source} dst/");
        serve_list(&arguments, &[Entry::file("kept")]).assert_rejected(UNREQUESTED);
        serve_list(&arguments, &[Entry::file("sub/kept")]).assert_rejected(UNREQUESTED);
        serve_lists(&arguments, &[Entry::file("kept")], &[]).assert_rejected(UNREQUESTED);
    }
}

#[test]
fn directories_require_a_recursive_request() {
    for source in ["new", "'n*'"] {
        let entries = [Entry::directory("new"), Entry::file("new/file")];
        serve_list(&format!("host:{source} dst/"), &entries).assert_rejected(UNREQUESTED);
    }
}

#[test]
fn relative_requests_admit_only_their_parents() {
    for source in ["sub/file", "'sub/f*'"] {
        let arguments = format!("-rR host:{source} dst/");
        let serve_file = |path| serve_list(&arguments, &[Entry::implied("sub"), Entry::file(path)]);
        serve_file("sub/file")
            .assert_exit(0, "")
            .assert_changes(&["dst/sub/file"]);
        serve_file("sub/kept").assert_rejected(UNREQUESTED);
        serve_list(&arguments, &[Entry::file("sub")]).assert_rejected(UNREQUESTED);
    }
}

#[test]
fn excluded_names_are_rejected() {
    for source in ["src/", "'src/*'"] {
        let arguments = format!("-r --exclude=kept host:{source} dst/");
        serve_list(&arguments, &[Entry::file("kept")]).assert_rejected(UNREQUESTED);
        let entries = [Entry::directory("sub"), Entry::file("sub/kept")];
        serve_list(&arguments, &entries).assert_rejected(UNREQUESTED);
    }
}

#[test]
fn names_outside_a_forwarded_list_are_rejected() {
    let arguments = "--files-from=../paths host:src dst/";
    let mut peer = Peer::start_with("echo file >../paths", arguments, usize::MAX);
    peer.send_data(&encode_list(&[Entry::file("kept")]));
    peer.wait_for_end().assert_rejected(UNREQUESTED);
}

#[test]
fn unrequested_root_keeps_its_entries_and_permissions() {
    for source in ["src/file", "'src/f*'"] {
        let entries = [
            Entry::directory(".").with_mode(0o40777),
            Entry::file("file"),
        ];
        serve_list(&format!("-rp --delete host:{source} dst/"), &entries)
            .assert_rejected(UNREQUESTED);
    }
}

#[test]
fn parent_that_is_claimed_complete_keeps_its_entries() {
    let entries = [Entry::directory("sub"), Entry::file("sub/file")];
    serve_list("-rR --delete host:sub/file dst/", &entries).assert_rejected(UNREQUESTED);
    serve_list("-rR --delete 'host:sub/f*' dst/", &entries)
        .assert_exit(0, "")
        .assert_changes(&["dst/sub/file"]);
}

#[test]
fn only_a_named_source_is_deleted_as_missing() {
    let serve_missing = |sources, path| {
        let arguments = format!("-r --delete-missing-args {sources} dst/");
        serve_list(&arguments, &[Entry::missing(path)])
    };
    for sources in ["host:src/", "'host:src/*'"] {
        serve_missing(sources, "kept").assert_rejected("requested the deletion");
        serve_missing(sources, "sub/kept").assert_rejected("requested the deletion");
    }
    for sources in ["host:src/kept", "'host:src/f*' host:src/kept"] {
        let outcome = serve_missing(sources, "kept");
        outcome.assert_exit(0, "").assert_changes(&["dst/kept"]);
    }
    serve_list("-r host:src/kept dst/", &[Entry::missing("kept")]).assert_rejected("invalid mode");
}

#[test]
fn source_that_is_claimed_implied_does_not_follow_a_symlink() {
    for source in ["link", "'l*'"] {
        let arguments = format!("-rR --no-implied-dirs host:{source} dst/");
        let entries = [Entry::implied("link"), Entry::file("link/secret")];
        serve_list(&arguments, &entries).assert_rejected(UNREQUESTED);
        serve_list(&arguments, &entries[1..]).assert_rejected(UNREQUESTED);
    }
}

#[test]
fn trusted_sender_may_list_any_path_within_the_destination() {
    let arguments = "-r --trust-sender --exclude=kept host:src/file dst/";
    let serve_file = |path| serve_list(arguments, &[Entry::file(path)]);
    serve_file("kept")
        .assert_exit(0, "")
        .assert_changes(&["dst/kept"]);
    serve_file("../outside/secret").assert_rejected("invalid component");
}
