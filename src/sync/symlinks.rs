//! Classifies symlink targets, and applies the prefix of `--munge-links`.

const MUNGE_PREFIX: &[u8] = b"/rsyncd-munged/";

/// Returns true if a symlink with `target` may lead out of the transfer. `directory_depth` is the
/// number of components from the transfer root to the symlink's directory.
///
/// A `..` is safe only at the start, because any other component could itself be a symlink. As in
/// rsync, a target that ends in `/..` is never safe.
pub(super) fn is_unsafe_symlink(target: &[u8], directory_depth: usize) -> bool {
    if target.is_empty() || target.starts_with(b"/") || target.ends_with(b"/..") {
        return true;
    }
    let is_parent = |component: &&[u8]| *component == b"..";
    let components = target
        .split(|&byte| byte == b'/')
        .filter(|component| !component.is_empty());
    let leading_count = components.clone().take_while(is_parent).count();
    leading_count > directory_depth || components.filter(is_parent).count() > leading_count
}

/// Returns `target` with the prefix that makes it unusable.
pub(super) fn munge_target(target: &[u8]) -> Vec<u8> {
    [MUNGE_PREFIX, target].concat()
}

/// Removes one prefix that [`munge_target`] added, unless that leaves `target` empty.
pub(super) fn unmunge_target(target: &[u8]) -> &[u8] {
    match target.strip_prefix(MUNGE_PREFIX) {
        Some(original @ [_, ..]) => original,
        _ => target,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn target_is_safe_only_if_it_stays_below_the_root() {
        for target in ["a", "./a", "a/b/", "..", "../a", "..//a", "..a", "a/..b"] {
            assert!(!is_unsafe_symlink(target.as_bytes(), 1), "{target}");
        }
        for target in ["", "/a", "../../a", "a/../b", "./../a", "a/..", "../a/../b"] {
            assert!(is_unsafe_symlink(target.as_bytes(), 1), "{target}");
        }
        assert!(is_unsafe_symlink(b"..", 0));
        assert!(is_unsafe_symlink(b"../..", 2));
        assert!(!is_unsafe_symlink(b"../../", 2));
    }

    #[test]
    fn unmunging_removes_one_prefix() {
        let munged = munge_target(b"/etc");
        assert_eq!(unmunge_target(&munged), b"/etc");
        assert_eq!(unmunge_target(&munge_target(&munged)), munged);
        assert_eq!(unmunge_target(MUNGE_PREFIX), MUNGE_PREFIX);
    }
}
