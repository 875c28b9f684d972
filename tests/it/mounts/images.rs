//! Real file systems on loop devices.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::support::{TestDirectory, check_requirement, is_installed, require_device};

/// The size of each sparse image. `mkfs.xfs` accepts no less than 300 MiB.
const IMAGE_BYTES: u64 = 320 << 20;

/// A journaling or copy-on-write file system of the kernel.
#[derive(Clone, Copy, Debug)]
pub enum FileSystem {
    Ext4,
    Xfs,
    Btrfs,
}

impl FileSystem {
    pub const ALL: [Self; 3] = [Self::Ext4, Self::Xfs, Self::Btrfs];

    fn name(self) -> &'static str {
        match self {
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
            Self::Btrfs => "btrfs",
        }
    }

    /// Returns options under which only flushed data is written to the image during a test.
    fn mount_options(self) -> &'static str {
        match self {
            Self::Ext4 => "commit=300,noauto_da_alloc,noinit_itable",
            // The log is written every 30 seconds, which no mount option changes.
            Self::Xfs => "nouuid,logbsize=256k",
            Self::Btrfs => "commit=300,noflushoncommit",
        }
    }
}

/// A mounted image, which is unmounted on drop.
pub struct ImageMount {
    /// Contains the image, outside the test's working directory.
    image_directory: TestDirectory,
    mount_point: PathBuf,
}

impl ImageMount {
    /// Formats an image with `mkfs.TYPE`, and creates the mount point.
    fn format(directory: &TestDirectory, name: &str, type_name: &str) -> Option<Self> {
        let mkfs = format!("mkfs.{type_name}");
        if !(require_device("/dev/loop-control") && is_installed(&mkfs)) {
            return None;
        }
        // On a disk, each flush of the image would wait for the physical device.
        let image_directory = TestDirectory::in_memory();
        let image = File::create(image_directory.path("image")).unwrap();
        image.set_len(IMAGE_BYTES).unwrap();
        image_directory.run_checked(&format!("{mkfs} image"));
        let mount_point = directory.path(name);
        fs::create_dir_all(&mount_point).unwrap();
        Some(Self {
            image_directory,
            mount_point,
        })
    }

    /// Mounts the image. The kernel detaches the loop device when it is unmounted.
    fn mount(&self, type_name: &str, options: &str) -> Result<(), String> {
        let output = Command::new("mount")
            .args(["-t", type_name, "-o", &format!("loop,{options}")])
            .arg(self.image_directory.path("image"))
            .arg(&self.mount_point)
            .output()
            .unwrap();
        if output.status.success() {
            return Ok(());
        }
        Err(String::from_utf8_lossy(&output.stderr).into_owned())
    }

    /// Mounts the image. A failure is reported as an unmet requirement.
    fn try_mount(self, type_name: &str, options: &str) -> Option<Self> {
        let result = self.mount(type_name, options);
        let requirement = format!("a mount of type {type_name}: {result:?}");
        check_requirement(result.is_ok(), &requirement).then_some(self)
    }

    fn unmount(&self) {
        // `--lazy`, because a failed test may have left a file open.
        let _ = Command::new("umount")
            .arg("--lazy")
            .arg(&self.mount_point)
            .output();
    }
}

impl Drop for ImageMount {
    fn drop(&mut self) {
        self.unmount();
    }
}

/// Mounts an empty exFAT file system, as on a USB drive, at `name` in `directory`.
pub fn mount_exfat(directory: &TestDirectory, name: &str) -> Option<ImageMount> {
    if !(require_device("/dev/fuse") && is_installed("mount.exfat-fuse")) {
        return None;
    }
    ImageMount::format(directory, name, "exfat")?.try_mount("exfat-fuse", "rw")
}

/// A file system on which a test can simulate power loss.
pub struct Disk {
    image: ImageMount,
    file_system: FileSystem,
}

impl Disk {
    /// Mounts a new file system at `name` in `directory`. On ext4 it contains `lost+found`.
    pub fn mount(directory: &TestDirectory, name: &str, file_system: FileSystem) -> Option<Self> {
        let image = ImageMount::format(directory, name, file_system.name())?
            .try_mount(file_system.name(), file_system.mount_options())?;
        Some(Self { image, file_system })
    }

    /// Makes all previous writes durable.
    pub fn flush(&self) {
        rustix::fs::syncfs(File::open(&self.image.mount_point).unwrap()).unwrap();
    }

    /// Discards all unflushed writes, and remounts the file system at the same path.
    pub fn simulate_power_loss(&self) {
        let image_directory = &self.image.image_directory;
        image_directory.run_checked("cp --sparse=always image copy");
        self.image.unmount();
        image_directory.run_checked("mv copy image");
        self.image
            .mount(self.file_system.name(), self.file_system.mount_options())
            .unwrap();
    }
}
