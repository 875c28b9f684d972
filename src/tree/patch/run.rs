//! The sequence of a patch's steps.

use std::fs::File;
use std::path::Path;

use super::access::{TreeLock, is_foreign, restore_directory_metadata};
use super::content::OldContent;
use super::layout::Layout;
use super::options::{PatchOptions, PatchSummary, TreeState};
use super::permissions::{check_owners, check_permissions};
use super::placement::{CreatedDirectory, Placement, classify_output};
use super::plan::Plan;
use super::remove::{check_unmodified, remove_entries};
use super::staging::{PendingStaging, find_staging, read_old_files, remove_staging};
use super::verify::{Fingerprints, Verifier};
use super::write::TreeWriter;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Decoder;
use crate::fs::{Input, is_temp_name};
use crate::tree::manifest::{Manifest, StoredManifest};
use crate::tree::paths::ROOT;
use crate::tree::root::TreeRoot;
use crate::tree::scan::{Scan, scan_tree};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Write,
    Check,
    /// Also requires the independent entries to be unmodified.
    StrictCheck,
}

pub(super) fn run_patch(
    old: &Path,
    delta: Input,
    output: &Path,
    options: &PatchOptions,
    mode: Mode,
) -> Result<PatchSummary> {
    let mut source = delta.open("delta")?;
    let (stored, decoder) = StoredManifest::read(&mut source)?;
    let old_root = TreeRoot::open(old, &stored.manifest.paths)?;
    let patch = Patch {
        stored: &stored,
        manifest: &stored.manifest,
        options,
        mode,
    };
    match classify_output(&old_root, output)? {
        Placement::InPlace => patch.update_in_place(&old_root, decoder),
        Placement::Existing => patch.fill_existing_directory(&old_root, output, decoder),
        Placement::Missing => patch.create_directory(&old_root, output, decoder),
    }
}

struct Patch<'a> {
    stored: &'a StoredManifest,
    manifest: &'a Manifest,
    options: &'a PatchOptions,
    mode: Mode,
}

/// The directory that is to become the new tree.
struct Target<'a> {
    tree: Verifier<'a>,
    is_in_place: bool,
    /// Whether it has the staging file of an earlier run.
    is_interrupted: bool,
    /// The sorted entries that are left as they are.
    skipped: &'a [usize],
}

impl Patch<'_> {
    fn update_in_place(&self, root: &TreeRoot, decoder: Decoder) -> Result<PatchSummary> {
        if self.mode == Mode::Write && !self.options.overwrite {
            return Err(Error::at(root.path, ErrorKind::Exists));
        }
        let _lock = self.lock_tree(root)?;
        let staging = find_staging(root, self.stored)?;
        let scan = scan_tree(root, |_| true)?;
        let tree = self.create_verifier(root, &scan);
        let skipped = tree.find_modified_entries()?;
        if self.mode == Mode::StrictCheck || tree.is_unrelated(&skipped) {
            tree.report_mismatches(&skipped)?;
        }
        let target = Target {
            tree,
            is_in_place: true,
            is_interrupted: staging.is_some(),
            skipped: &skipped,
        };
        let Some(staging) = staging else {
            return match self.recognize_finished(&target)? {
                Some(summary) => Ok(summary),
                None => self.apply_delta(tree, &self.verify_old(tree, &target)?, &target, decoder),
            };
        };
        if let Some(summary) = self.resume_patch(&target, &staging)? {
            return Ok(summary);
        }
        log::debug!("the staging file is corrupt; starting again if the old files are intact");
        let old = (self.verify_old(tree, &target)).map_err(|error| {
            error.with_detail("the staging file of the interrupted patch is corrupt".into())
        })?;
        self.apply_delta(tree, &old, &target, decoder)
    }

    fn fill_existing_directory(
        &self,
        old_root: &TreeRoot,
        output: &Path,
        decoder: Decoder,
    ) -> Result<PatchSummary> {
        let root = TreeRoot::open(output, &self.manifest.paths)?;
        let _lock = self.lock_tree(&root)?;
        let is_interrupted = find_staging(&root, self.stored)?.is_some();
        let scan = scan_tree(&root, |_| true)?;
        let target = Target {
            tree: self.create_verifier(&root, &scan),
            is_in_place: false,
            is_interrupted,
            skipped: &[],
        };
        if !is_interrupted {
            let is_intact =
                (target.tree.find_modified_entries()).is_ok_and(|found| found.is_empty());
            if is_intact && let Some(summary) = self.recognize_finished(&target)? {
                return Ok(summary);
            }
            if !self.options.overwrite && !root.list_directory(ROOT)?.iter().all(is_temp_name) {
                return Err(Error::at(output, ErrorKind::Exists));
            }
        }
        let old_scan = self.scan_old_files(old_root)?;
        let old_tree = self.create_verifier(old_root, &old_scan);
        self.apply_delta(
            old_tree,
            &self.verify_old(old_tree, &target)?,
            &target,
            decoder,
        )
    }

    fn create_directory(
        &self,
        old_root: &TreeRoot,
        output: &Path,
        decoder: Decoder,
    ) -> Result<PatchSummary> {
        let old_scan = self.scan_old_files(old_root)?;
        let old_tree = self.create_verifier(old_root, &old_scan);
        let scan = Scan::empty();
        // With an empty scan, nothing is read through this root, and a check writes nothing.
        let mut target = Target {
            tree: self.create_verifier(old_root, &scan),
            is_in_place: false,
            is_interrupted: false,
            skipped: &[],
        };
        let old = self.verify_old(old_tree, &target)?;
        if self.mode != Mode::Write {
            return self.apply_delta(old_tree, &old, &target, decoder);
        }
        let mut created = CreatedDirectory::create(output)?;
        let root = TreeRoot::open(output, &self.manifest.paths)?;
        let _lock = TreeLock::acquire(&root).inspect_err(|_| created.keep_directory())?;
        // Another run may have come first, between the creation and the lock.
        if !root.list_directory(ROOT)?.is_empty() {
            return Err(Error::at(output, ErrorKind::Exists));
        }
        target.tree = self.create_verifier(&root, &scan);
        let summary = self.apply_delta(old_tree, &old, &target, decoder)?;
        created.keep_directory();
        Ok(summary)
    }

    fn create_verifier<'v>(&'v self, root: &'v TreeRoot, scan: &'v Scan) -> Verifier<'v> {
        let manifest = self.manifest;
        Verifier {
            manifest,
            root,
            scan,
        }
    }

    fn lock_tree(&self, root: &TreeRoot) -> Result<Option<TreeLock>> {
        (self.mode == Mode::Write)
            .then(|| TreeLock::acquire(root))
            .transpose()
    }

    /// Scans and checks the independent files of an old tree that is only read, and scans the rest.
    fn scan_old_files(&self, root: &TreeRoot) -> Result<Scan> {
        let is_file = |index: usize| self.manifest.entries[index].old_tag().is_some();
        let scan = scan_tree(root, is_file)?;
        let tree = self.create_verifier(root, &scan);
        let mut modified = tree.find_modified_entries()?;
        modified.retain(|&index| is_file(index));
        tree.report_mismatches(&modified)?;
        Ok(scan)
    }

    fn verify_old(&self, old_tree: Verifier, target: &Target) -> Result<OldContent> {
        self.complete_old(old_tree, old_tree.check_required_files()?, target)
    }

    fn complete_old(
        &self,
        old_tree: Verifier,
        required_files: Fingerprints,
        target: &Target,
    ) -> Result<OldContent> {
        let max_size = self.options.max_size;
        Ok(OldContent::new(
            old_tree,
            required_files,
            target.skipped,
            target.is_in_place,
            max_size,
        )?)
    }

    /// Returns a summary if `target` already is the new tree.
    fn recognize_finished(&self, target: &Target) -> Result<Option<PatchSummary>> {
        let Verifier { root, scan, .. } = target.tree;
        if !target.tree.has_new_content()? {
            return Ok(None);
        }
        let files =
            Vec::from_iter((0..self.manifest.entries.len()).map(|index| scan.fingerprint(index)));
        let plan = self.create_plan(target, &files);
        let is_satisfied = plan.is_satisfied(self.manifest, scan);
        // If the content fits both trees, only the metadata tells them apart.
        if !is_satisfied && target.tree.has_old_content() {
            return Ok(None);
        }
        let may_overwrite = self.options.overwrite || target.is_in_place;
        if !is_satisfied && !may_overwrite && self.options.sets_owners {
            return Err(Error::at(root.path, ErrorKind::Exists));
        }
        if !is_satisfied && may_overwrite {
            self.check_plan(target, &plan)?;
            let writer = TreeWriter {
                manifest: self.manifest,
                plan: &plan,
                layout: &Layout::from_finished_tree(self.manifest),
                new_files: &files,
                old_root: root,
                old_scan: scan,
                output: root,
                staging: None,
            };
            if self.mode == Mode::Write {
                self.write_tree(&writer, scan)?;
            }
        }
        if self.mode == Mode::Write {
            self.finish_directory(root, &plan, ROOT)?;
        }
        let lens = (files.iter().enumerate())
            .filter(|&(index, _)| {
                plan.entries[index].is_some() && self.manifest.link_leader(index) == index
            })
            .filter_map(|(_, file)| file.map(|file| file.len));
        Ok(Some(PatchSummary {
            initial_state: TreeState::Patched,
            ..self.create_summary(target, &plan, lens.fold(0, u64::saturating_add))
        }))
    }

    /// Finishes an in-place patch from its `staging` file. Returns `None` if that is corrupt.
    fn resume_patch(&self, target: &Target, staging: &File) -> Result<Option<PatchSummary>> {
        let Some(required_files) = read_old_files(staging, self.manifest) else {
            return Ok(None);
        };
        let old = self.complete_old(target.tree, required_files, target)?;
        let Some(new_files) = old.read_new_files(target.tree, staging)? else {
            return Ok(None);
        };
        target.tree.check_kept_files(target.skipped)?;
        let plan = self.check_target(target, &old, &new_files)?;
        if self.mode == Mode::Write {
            self.commit_changes(target.tree, &old, &new_files, target, &plan, staging)?;
        }
        Ok(Some(self.create_summary(target, &plan, old.new_len)))
    }

    fn apply_delta(
        &self,
        old_tree: Verifier,
        old: &OldContent,
        target: &Target,
        decoder: Decoder,
    ) -> Result<PatchSummary> {
        let root = target.tree.root;
        let mut pending = (self.mode == Mode::Write)
            .then(|| PendingStaging::create(root, self.stored, &old.files))
            .transpose()?;
        let output = pending.as_mut().map(|pending| (root, pending.as_output()));
        let new_files = old.build_new_files(old_tree, self.stored, decoder, output)?;
        let plan = self.check_target(target, old, &new_files)?;
        if let Some(pending) = pending {
            let staging = pending.publish(root, target.is_interrupted, self.options.fsync)?;
            self.commit_changes(old_tree, old, &new_files, target, &plan, &staging)?;
        }
        Ok(self.create_summary(target, &plan, old.new_len))
    }

    /// Makes the last checks before `target` is changed.
    fn check_target(
        &self,
        target: &Target,
        old: &OldContent,
        new_files: &Fingerprints,
    ) -> Result<Plan> {
        (target.tree).check_conflicts(&old.files, new_files, target.skipped)?;
        let plan = self.create_plan(target, new_files);
        self.check_plan(target, &plan)?;
        Ok(plan)
    }

    fn check_plan(&self, target: &Target, plan: &Plan) -> Result<()> {
        let Verifier { root, scan, .. } = target.tree;
        if self.options.sets_owners {
            check_owners(root, plan)?;
        }
        check_permissions(self.manifest, root, scan, plan)?;
        check_unmodified(self.manifest, root, scan, plan)
    }

    fn create_plan(&self, target: &Target, new_files: &Fingerprints) -> Plan {
        let sets_owners = self.options.sets_owners;
        Plan::new(
            self.manifest,
            target.tree.scan,
            new_files,
            target.skipped,
            sets_owners,
        )
    }

    fn commit_changes(
        &self,
        old_tree: Verifier,
        old: &OldContent,
        new_files: &Fingerprints,
        target: &Target,
        plan: &Plan,
        staging: &File,
    ) -> Result<()> {
        let Verifier { root, scan, .. } = target.tree;
        remove_entries(self.manifest, root, scan, self.options.fsync)?;
        let writer = TreeWriter {
            manifest: self.manifest,
            plan,
            layout: &old.layout,
            new_files,
            old_root: old_tree.root,
            old_scan: old_tree.scan,
            output: root,
            staging: Some(staging),
        };
        self.write_tree(&writer, scan)?;
        remove_staging(root)?;
        self.finish_directory(root, plan, ROOT)
    }

    fn write_tree(&self, writer: &TreeWriter, scan: &Scan) -> Result<()> {
        let entries = &self.manifest.entries;
        let directories = (0..entries.len()).filter(|&index| {
            entries[index].is_new_directory() && writer.plan.entries[index].is_some()
        });
        // The receiver would fail for the time of another user's directory, which is tolerated here.
        let has_foreign_directory = (directories.clone())
            .any(|index| scan.is_directory(index) && is_foreign(&scan.status(index)));
        writer.write_tree(self.options.fsync, has_foreign_directory)?;
        for index in directories.filter(|_| has_foreign_directory) {
            self.finish_directory(writer.output, writer.plan, index)?;
        }
        Ok(())
    }

    fn finish_directory(&self, root: &TreeRoot, plan: &Plan, index: usize) -> Result<()> {
        let planned = plan.entries[index].expect("the directory is planned");
        (root.directory(index).open())
            .and_then(|handle| {
                restore_directory_metadata(&handle, planned.mode, planned.mtime, self.options.fsync)
            })
            .map_err(|cause| root.make_error(index, cause))
    }

    fn create_summary(&self, target: &Target, plan: &Plan, new_len: u64) -> PatchSummary {
        let format_path = |&index: &usize| target.tree.root.format_path(index);
        PatchSummary {
            initial_state: if target.is_interrupted {
                TreeState::Interrupted
            } else {
                TreeState::Unpatched
            },
            changes: self.manifest.count_changes(),
            new_len,
            modified_paths: target.skipped.iter().map(format_path).collect(),
            withheld_set_id_count: plan.withheld_set_id_count,
        }
    }
}
