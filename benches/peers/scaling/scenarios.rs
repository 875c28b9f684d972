//! The commands of the scaling part. They are scripts of a `ScriptRunner`, and run in `$OUT`.

use super::inputs::InputKind::{self, Image, Log, Tree};

pub const SSH: &str = "ssh";

/// Steps that run in order, in a directory that starts empty.
pub struct Workflow {
    /// Shell variables and functions for every script.
    pub definitions: &'static str,
    /// The untimed setup of rollsync, and then of its peer if there is one.
    pub setups: &'static [&'static str],
    pub steps: &'static [Step],
    /// Fails unless the result of the last step is correct.
    pub verify: &'static str,
}

/// One row of the table.
pub struct Step {
    pub name: &'static str,
    /// One command for each of [`Workflow::setups`].
    pub commands: &'static [&'static str],
}

/// A workflow on one input, through one interface.
pub struct Scenario {
    pub workflow: &'static Workflow,
    pub input: InputKind,
    pub interface: &'static str,
    /// The definitions that select the interface. They override those of the workflow.
    pub definitions: &'static str,
}

const fn define_step(name: &'static str, commands: &'static [&'static str]) -> Step {
    Step { name, commands }
}

const VERIFY_COPY: &str = "diff -qr $NEW copy >&2";

/// `run INPUT OUTPUT COMMAND...` appends both paths to the command.
const DELTA: Workflow = Workflow {
    definitions: r#"PROGRAM=$ROLLSYNC; run() { in=$1 out=$2; shift 2; "$@" $in $out; }"#,
    setups: &["", ""],
    steps: &[
        define_step(
            "signature",
            &[
                "run $OLD sig $PROGRAM signature",
                "run $OLD sig rdiff signature",
            ],
        ),
        define_step(
            "delta",
            &[
                "run $NEW delta $PROGRAM delta sig",
                "run $NEW delta rdiff delta sig",
            ],
        ),
        define_step(
            "patch",
            &[
                "run delta copy $PROGRAM patch $OLD",
                "run delta copy rdiff patch $OLD",
            ],
        ),
    ],
    verify: VERIFY_COPY,
};
const RUN_IN_PIPELINE: &str = r#"run() { in=$1 out=$2; shift 2; cat $in | "$@" - - | cat >$out; }"#;

const DIFF_COMMAND: &str = "$ROLLSYNC diff $OLD $NEW delta";
const PATCH_COMMAND: &str = "$ROLLSYNC patch $OLD delta copy";

const FILE_DIFF: Workflow = Workflow {
    definitions: "",
    setups: &["", ""],
    steps: &[
        define_step("diff", &[DIFF_COMMAND, "xdelta3 -s $OLD $NEW delta"]),
        define_step(
            "patch of a diff",
            &[PATCH_COMMAND, "xdelta3 -d -s $OLD delta copy"],
        ),
    ],
    verify: VERIFY_COPY,
};

const TREE_DIFF: Workflow = Workflow {
    setups: &[""],
    steps: &[
        define_step("diff", &[DIFF_COMMAND]),
        define_step("patch of a diff", &[PATCH_COMMAND]),
    ],
    ..FILE_DIFF
};

const SYNC: Workflow = Workflow {
    definitions: "SOURCE=$NEW HOST= SLASH=; [ -f $NEW ] || SLASH=/",
    setups: &["cp -a $OLD copy"; 2],
    steps: &[define_step(
        "sync",
        &[
            "$SYNC -a --delete $SOURCE$SLASH $HOST$OUT/copy",
            "rsync -a --delete $SOURCE$SLASH $HOST$OUT/copy",
        ],
    )],
    verify: VERIFY_COPY,
};
const OVER_SSH: &str = "HOST=localhost:";
const TO_RSYNC_SERVER: &str = r#"HOST=localhost: SYNC="$ROLLSYNC sync --transport=rsync""#;
const FROM_RSYNC_DAEMON: &str = r#"SOURCE=$DAEMON/${NEW##*/} SYNC="$ROLLSYNC sync""#;

/// Both tools store one encrypted copy.
const MIRROR: Workflow = Workflow {
    definitions: r#"export ROLLSYNC_PASSPHRASE=bench RESTIC_PASSWORD=bench XDG_CACHE_HOME=$OUT/cache
        restic() { command restic -q -r $REPOSITORY -o sftp.command="$RSYNC_RSH localhost -s sftp" "$@"; }"#,
    setups: &["$MIRROR init --replicas 1 a=$STORE", "restic init"],
    steps: &[
        define_step(
            "mirror push",
            &["$MIRROR push data $OLD", "restic backup $OLD"],
        ),
        define_step(
            "next push",
            &["$MIRROR push data $NEW", "restic backup $NEW"],
        ),
        define_step(
            "pull",
            &[
                "$MIRROR pull data copy",
                "restic restore latest --target top; mv top$NEW copy",
            ],
        ),
    ],
    verify: VERIFY_COPY,
};
const IN_DIRECTORY: &str = "STORE=$OUT/store REPOSITORY=$OUT/store";
const ON_SSH_HOST: &str = "STORE=localhost:$OUT/store REPOSITORY=sftp:localhost:$OUT/store";
/// The bucket outlives `$OUT`, so each run needs a new key prefix.
const IN_BUCKET: &str = "[ -f prefix ] || date +%s%N >prefix; read PREFIX <prefix
    STORE=s3://bucket/$PREFIX REPOSITORY=s3:$AWS_ENDPOINT_URL/bucket/$PREFIX";

/// `run COMMAND...` passes the log to the command.
const READ_FILE: &str = r#"run() { "$@" $NEW >result; }"#;
const READ_PIPE: &str = r#"run() { cat $NEW | "$@" >result; }"#;
const READ_GZIP: &str = r#"[ -f $NEW.gz ] || gzip -1k $NEW; run() { "$@" $NEW.gz >result; }"#;

/// Searches for the request ID of one line in 1,000, so the pattern count grows with the log.
const SEARCH: Workflow = Workflow {
    definitions: "",
    setups: &["sed -n 0~1000p $NEW >expected; cut -d, -f2 expected >patterns"; 2],
    steps: &[define_step(
        "search",
        &["run $ROLLSYNC search -f patterns", "run rg -Ff patterns"],
    )],
    verify: "cmp expected result",
};

/// Each row is counted in 12 windows.
const WINDOW: Workflow = Workflow {
    definitions: "",
    setups: &[""],
    steps: &[define_step(
        "window",
        &["run $ROLLSYNC window hop --size 1h --every 5m --agg count,p99:bytes,distinct:client"],
    )],
    verify: "[ $(awk -F, '{ sum += $3 } END { print sum / 12 + 1 }' result) = $(wc -l <$NEW) ]",
};

const PLACE: Workflow = Workflow {
    definitions: "",
    setups: &[""],
    steps: &[define_step(
        "place",
        &["run $ROLLSYNC place --hosts a,b,c,d,e,f,g,h --weight a=2"],
    )],
    verify: "cut -f1 result | cmp - $NEW",
};

const fn define_scenario(
    workflow: &'static Workflow,
    input: InputKind,
    interface: &'static str,
    definitions: &'static str,
) -> Scenario {
    Scenario {
        workflow,
        input,
        interface,
        definitions,
    }
}

pub const SCENARIOS: [Scenario; 22] = [
    define_scenario(&DELTA, Image, "library", "PROGRAM=$LIBRARY"),
    define_scenario(&DELTA, Image, "files", ""),
    define_scenario(&DELTA, Image, "pipes", RUN_IN_PIPELINE),
    define_scenario(&FILE_DIFF, Image, "files", ""),
    define_scenario(&TREE_DIFF, Tree, "files", ""),
    define_scenario(&SYNC, Image, "local", ""),
    define_scenario(&SYNC, Image, SSH, OVER_SSH),
    define_scenario(&SYNC, Image, "to rsync", TO_RSYNC_SERVER),
    define_scenario(&SYNC, Image, "from a daemon", FROM_RSYNC_DAEMON),
    define_scenario(&SYNC, Tree, "local", ""),
    define_scenario(&SYNC, Tree, SSH, OVER_SSH),
    define_scenario(&SYNC, Tree, "to rsync", TO_RSYNC_SERVER),
    define_scenario(&SYNC, Tree, "from a daemon", FROM_RSYNC_DAEMON),
    define_scenario(&MIRROR, Image, "directory", IN_DIRECTORY),
    define_scenario(&MIRROR, Image, SSH, ON_SSH_HOST),
    define_scenario(&MIRROR, Image, "S3", IN_BUCKET),
    define_scenario(&SEARCH, Log, "file", READ_FILE),
    define_scenario(&SEARCH, Log, "pipe", READ_PIPE),
    define_scenario(&WINDOW, Log, "file", READ_FILE),
    define_scenario(&WINDOW, Log, "pipe", READ_PIPE),
    define_scenario(&WINDOW, Log, "gzip", READ_GZIP),
    define_scenario(&PLACE, Log, "file", READ_FILE),
];
