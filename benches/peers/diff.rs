//! Compares `diff` with xdelta3, `zstd --patch-from` and bsdiff.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::measure::{Bench, Job, Measurement, ROLLSYNC};
use crate::pairs::Pair;
use crate::table::{Cell, Table};

/// Returns a job that runs `argv`, followed by the path of its output.
fn build_job(bench: &Bench, argv: &[&dyn AsRef<OsStr>], output_name: &str) -> Job {
    let output = bench.scratch_directory.join(output_name);
    let argv = argv
        .iter()
        .map(|argument| argument.as_ref())
        .chain([output.as_os_str()])
        .map(OsStr::to_owned)
        .collect();
    Job {
        argv,
        output,
        ..Job::default()
    }
}

/// Measures the matcher alone. [`bench_builds`] adds the transforms.
pub fn bench_diff(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    let columns = [
        "rollsync",
        "memory",
        "vs xdelta3",
        "vs zstd",
        "delta",
        "size over xdelta3's",
        "over zstd's",
        "patch",
    ];
    let mut table = Table::print_header("diff", &columns);
    // xdelta3 takes minutes on unrelated files, where no delta is useful.
    for pair in pairs.iter().filter(|pair| pair.name != "unrelated") {
        let build_job = |argv: &[&dyn AsRef<OsStr>], name| build_job(bench, argv, name);
        let jobs = [
            build_job(
                &[&ROLLSYNC, &"diff", &"--no-transforms", &pair.old, &pair.new],
                "rollsync",
            ),
            build_job(&[&"xdelta3", &"-s", &pair.old, &pair.new], "xdelta3"),
            build_job(
                &[&"zstd", &"--patch-from", &pair.old, &pair.new, &"-o"],
                "zstd",
            ),
        ];
        let measurements = bench.measure_jobs(&jobs)?;
        let patch_job = build_job(
            &[&ROLLSYNC, &"patch", &pair.old, &jobs[0].output],
            "rebuilt",
        );
        let patch = bench.measure_jobs(std::slice::from_ref(&patch_job))?[0];
        patch_job.verify_output(&pair.new)?;

        let (rollsync, xdelta3, zstd) = (measurements[0], measurements[1], measurements[2]);
        let size_ratio =
            |peer: Measurement| Cell::Ratio(rollsync.output_len as f64 / peer.output_len as f64);
        table.print_row(
            &pair.name,
            vec![
                Cell::Seconds(rollsync.seconds),
                Cell::Bytes(rollsync.peak_memory),
                rollsync.speedup_over(xdelta3),
                rollsync.speedup_over(zstd),
                Cell::Bytes(rollsync.output_len),
                size_ratio(xdelta3),
                size_ratio(zstd),
                Cell::Seconds(patch.seconds),
            ],
        );
    }
    table.print_geometric_means();
    Ok(())
}

/// Measures what transforms gain and cost. The peers are run once, as bsdiff takes many seconds.
pub fn bench_builds(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    let columns = [
        "delta",
        "level 19",
        "plain",
        "bsdiff",
        "xdelta3",
        "zstd",
        "diff",
        "over plain",
        "vs bsdiff",
        "vs xdelta3",
        "patch",
        "over plain",
        "memory",
    ];
    let mut table = Table::print_header("executables, archives and trees", &columns);
    for Pair { name, old, new } in pairs {
        let build_diff =
            |flag: &str| build_job(bench, &[&ROLLSYNC, &"diff", &flag, old, new], flag);
        let diff_jobs = ["--quiet", "--no-transforms"].map(build_diff);
        let diffs = bench.measure_jobs(&diff_jobs)?;
        let patch_jobs =
            [(&diff_jobs[0], "rebuilt"), (&diff_jobs[1], "rebuilt-plain")].map(|(diff, output)| {
                build_job(bench, &[&ROLLSYNC, &"patch", old, &diff.output], output)
            });
        let patches = bench.measure_jobs(&patch_jobs)?;
        patch_jobs
            .iter()
            .try_for_each(|job| job.verify_output(new))?;
        let smallest = build_diff("--compress-level=19").measure_once()?;

        let old = pack_if_directory(bench, old, "old.tar")?;
        let new = pack_if_directory(bench, new, "new.tar")?;
        let bsdiff = build_job(bench, &[&"bsdiff", &old, &new], "bsdiff").measure_once()?;
        // `-D` compares a gzip file's own bytes. Otherwise xdelta3 could not rebuild them exactly.
        let xdelta3 =
            build_job(bench, &[&"xdelta3", &"-D", &"-s", &old, &new], "xdelta3").measure_once()?;
        let zstd = build_job(
            bench,
            &[&"zstd", &"--patch-from", &old, &new, &"-o"],
            "zstd",
        )
        .measure_once()?;

        let sizes = [diffs[0], smallest, diffs[1], bsdiff, xdelta3, zstd];
        let mut cells = Vec::from(sizes.map(|measurement| Cell::Bytes(measurement.output_len)));
        cells.extend([
            Cell::Seconds(diffs[0].seconds),
            diffs[1].speedup_over(diffs[0]),
            diffs[0].speedup_over(bsdiff),
            diffs[0].speedup_over(xdelta3),
            Cell::Seconds(patches[0].seconds),
            patches[1].speedup_over(patches[0]),
            Cell::Bytes(diffs[0].peak_memory),
        ]);
        table.print_row(name, cells);
    }
    table.print_geometric_means();
    Ok(())
}

/// Returns `path`, or for a directory a tar file of it, since the peers read only files.
fn pack_if_directory(bench: &Bench, path: &Path, name: &str) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let job = build_job(
        bench,
        &[&"tar", &"-c", &"--sort=name", &"-C", &path, &".", &"-f"],
        name,
    );
    job.measure_once()?;
    Ok(job.output)
}
