//! File system access: inputs, atomic outputs, directories, metadata and durability.
//!
//! | group | modules |
//! |---|---|
//! | reading | `input`, `source`, `random_access`, `mapped`, `concat`, `segments`, `holes`, `lines`, `stream` |
//! | writing | `output`, `output_target`, `sink`, `spool`, `staged`, `output_file`, `temp_name`, `permissions` |
//! | durability | `flush`, `unflushed`, `volume`, `volume_kind` |
//! | directories and names | `directory`, `name_list`, `paths`, `user_path`, `trusted_symlinks`, `folding`, `mounts`, `fd_budget` |
//! | metadata | `stat`, `node`, `xattr`, `acl` |
//! | platform-specific calls | `system` |

mod acl;
mod concat;
mod directory;
mod fd_budget;
mod flush;
mod folding;
mod holes;
mod input;
mod lines;
mod mapped;
mod mounts;
mod name_list;
mod node;
mod output;
mod output_file;
mod output_target;
mod paths;
mod permissions;
mod random_access;
mod segments;
mod sink;
mod source;
mod spool;
mod staged;
mod stat;
mod stream;
mod system;
mod temp_name;
mod trusted_symlinks;
mod unflushed;
mod user_path;
mod volume;
mod volume_kind;
mod xattr;

pub(crate) use acl::{Acl, NamedAclEntry};
pub(crate) use directory::{
    DirectoryHandle, DirectoryRef, read_file_start, reopen_directory, suppress_atime_updates,
};
pub use fd_budget::FdBudget;
pub(crate) use flush::{FlushBatch, FlushError, FlushReason, flush_directory};
pub(crate) use folding::{FoldedNames, fold_name, is_canonically_equivalent};
pub(crate) use holes::find_holes;
pub use input::Input;
pub use lines::Lines;
pub(crate) use mounts::find_mount_aliases;
pub(crate) use name_list::NameList;
pub(crate) use node::Node;
pub use output::Output;
pub(crate) use output_file::{OutputFile, is_storage_full};
pub(crate) use paths::{get_last_component, join_path, split_path};
pub(crate) use permissions::AccessInfo;
pub(crate) use random_access::{RandomAccessInput, ReadAt};
pub(crate) use segments::{Segment, SegmentResult, SourceSegmenter};
pub(crate) use sink::{PatchSink, Sink};
pub(crate) use source::{SequentialReader, Source};
pub(crate) use spool::{Spool, SpooledBytes};
pub(crate) use staged::StagedFile;
pub(crate) use stat::{FileVersion, InodeId, Status};
pub use stat::{Kind, Time};
pub use stream::{Blocking, enlarge_pipe_buffer, read_full};
pub(crate) use system::{
    HAS_XATTR_NAMESPACES, advise_huge_pages, create_memory_file, read_boot_id, read_fd_path,
};
pub(crate) use temp_name::{
    TempNameGenerator, TempNameTag, compute_name_tag, is_temp_name, parse_name_tag, try_lock_file,
};
pub(crate) use unflushed::UnflushedFile;
pub(crate) use user_path::{create_directory, create_directory_all, expand_tilde};
pub(crate) use volume::Volume;
pub(crate) use volume_kind::VolumeKind;
pub(crate) use xattr::{ACCESS_ACL_XATTR, DEFAULT_ACL_XATTR, Xattr};
