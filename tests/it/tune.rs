//! `tune`: what it says is what `check` says of the input once its text has been edited.

use fenceline::check::{self, Settings};
use fenceline::kernel::Extent;
use fenceline::report::tuning;
use fenceline::source::Source;
use fenceline::tune::{self, Aspect, Need, Tuning};
use fenceline::verdict::Verdict;
use itertools::Itertools;

/// Each thread copies a word, and reads its neighbour's. Either barrier after the wait is enough.
const KERNEL: &str = "\
.version 8.0
.target sm_80
.address_size 64
.shared .align 4 .b8 tile[256];
.visible .entry exchange(.param .u64 data)
{
    .reg .b32 %r<8>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd0, [data];
    mov.u32 %r0, %tid.x;
    mul.wide.u32 %rd1, %r0, 4;
    add.u64 %rd2, %rd0, %rd1;
    mov.u32 %r1, tile;
    mad.lo.u32 %r2, %r0, 4, %r1;
    xor.b32 %r3, %r0, 32;
    mad.lo.u32 %r4, %r3, 4, %r1;
    bar.sync 0;
    cp.async.ca.shared.global [%r2], [%rd2], 4;
    cp.async.commit_group;
    cp.async.commit_group;
    cp.async.wait_group 0;
    bar.sync 0;
    bar.sync 0;
    ld.shared.u32 %r5, [%r4];
    st.global.u32 [%rd2], %r5;
    ret;
}
";

const TOO_STRONG: &str = "\
global data, flag
block {
    thread writer {
        st [data], 1
        fence.sc.sys
        st.release.sys [flag], 1
    }
    thread reader {
        ld.acquire.gpu seen, [flag] until seen
        ld value, [data]
    }
}
always value == 1
";

fn settings() -> Settings {
    let mut settings = Settings::default();
    (settings.kernel.grid, settings.kernel.block) = (Some(Extent([1; 3])), Some(Extent([64, 1, 1])));
    settings
}

fn tuned(text: &str) -> Tuning {
    tune::tune(&Source::new("input", text), &settings()).unwrap().remove(0)
}

fn without(text: &str, lines: &[u32]) -> String {
    text.lines().zip(1..).map(|(line, number)| if lines.contains(&number) { "" } else { line }).join("\n")
}

fn all_holds(text: &str) -> bool {
    let report = check::check(&Source::new("input", text), &settings()).unwrap().remove(0);
    report.outcome().results.values().all(|verdict| *verdict == Verdict::Holds)
}

fn edits(proposals: &[tune::Proposal]) -> Vec<String> {
    proposals.iter().map(|proposal| format!("{}: {}", proposal.position.line, proposal.edit)).collect()
}

fn repair(text: &str) -> Vec<String> {
    edits(&tuned(text).repair.expect("it can be mended").edits)
}

#[test]
fn what_can_go_can_be_deleted_from_the_text() {
    for (text, count) in [(KERNEL, 4), (TOO_STRONG, 1)] {
        let judgements = tuned(text).judgements;
        let present =
            judgements.iter().filter(|judgement| judgement.aspect == Aspect::Presence).collect_vec();
        assert_eq!(present.len(), count);
        for judgement in present {
            let line = judgement.positions[0].line;
            assert_eq!(
                matches!(judgement.need, Need::Spare(_)),
                all_holds(&without(text, &[line])),
                "line {line}"
            );
        }
    }
}

#[test]
fn weakenings_that_are_safe_apart_are_not_all_taken_together() {
    assert_eq!(
        edits(&tuned(KERNEL).together),
        ["17: remove the barrier", "21: let the wait leave 1 group pending, not 0", "22: remove the barrier"]
    );
}

#[test]
fn a_kernel_gets_back_what_it_lost() {
    assert_eq!(repair(&without(KERNEL, &[22, 23])), ["21: put a barrier after this line"]);
    assert_eq!(repair(&without(KERNEL, &[21, 23])), ["22: put cp.async.wait_group 0 before this line"]);
    let too_few = KERNEL.replace("wait_group 0", "wait_group 2");
    assert_eq!(repair(&too_few), ["21: let the wait leave 1 group pending, not 2"]);
}

#[test]
fn a_test_gets_a_barrier_or_an_order() {
    let neighbours =
        "block {\nshared cell[2]\nthread t[2] {\nst [cell[%id]], 1\nld seen, [cell[1 - %id]]\n}\n}";
    assert_eq!(repair(neighbours), ["5: put a barrier before this line"]);
    let relaxed = without(TOO_STRONG, &[5]).replace("release", "relaxed");
    assert_eq!(repair(&relaxed), ["6: make the store release, not relaxed"]);
}

#[test]
fn an_outcome_of_an_interleaving_has_no_repair() {
    let tuning =
        tuned("global x\nthread a { x.store(1) }\nthread b { seen = x.load() }\nforbidden seen == 1");
    assert!(tuning.repair.is_none());
    assert_eq!(tuning.unmended, ["forbidden: seen == 1"]);
}

#[test]
fn reports() {
    let (source, tuning) = (Source::new("input", TOO_STRONG), tuned(TOO_STRONG));
    insta::assert_snapshot!(anstream::adapter::strip_str(&tuning::text(&source, &tuning)).to_string());
    let line: serde_json::Value = serde_json::from_str(&tuning::json("input", &tuning)).unwrap();
    assert_eq!((&line["sites"][0]["line"], &line["sites"][0]["needed"]), (&5.into(), &false.into()));
}
