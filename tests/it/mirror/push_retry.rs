//! A push that is retried because the hosts were changed while it ran.

use super::run_with_store;

#[test]
fn retry_keeps_exclude_patterns_read_from_a_pipe() {
    // The remote shell adds a host after the push has read its configuration.
    run_with_store(
        r#"mirror add e=host:$PWD/e
           mkdir tree; touch tree/included tree/excluded
           printf '#!/bin/sh\nmkdir once 2>/dev/null && rollsync mirror add g=g >&2 </dev/null\nexec $RSYNC_RSH "$@"\n' >shell
           chmod +x shell
           echo excluded | mirror -e ./shell push --exclude-from - tree tree 2>errors
           grep -q 'hosts were changed during the push' errors
           mirror pull tree output
           assert_equal "$(ls output)" included"#,
    );
}
