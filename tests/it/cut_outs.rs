//! Kernels cut down to litmus tests: a race stays one, and the kernel's fix mends the test too.

use fenceline::check::{self, Settings};
use fenceline::explain::{self, Request, Topic};
use fenceline::source::Source;
use fenceline::verdict::{Property, Verdict};

const PIPELINE: &str = include_str!("../../examples/pipeline.ptx");

/// A kernel of 64 threads. `%low` holds in the first warp, `%first` in the first block, and `%zero` in thread 0.
/// `%own` is a thread's word of shared memory, and `%other` that of its lane in the other warp.
fn kernel(body: &str) -> String {
    let head = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 data) .reqntid 64 {\n\
        .shared .align 16 .b8 tile[256]; .shared .align 8 .b64 full; .reg .pred %low, %first, %zero, %p;\n\
        .reg .b32 %t, %b, %own, %other, %v; .reg .b64 %g, %s; ld.param.u64 %g, [data]; mov.u32 %t, %tid.x;\n\
        mov.u32 %b, %ctaid.x; setp.lt.u32 %low, %t, 32; setp.eq.u32 %first, %b, 0; setp.eq.u32 %zero, %t, 0;\n\
        mov.u32 %b, tile; mad.lo.u32 %own, %t, 4, %b; xor.b32 %v, %t, 32; mad.lo.u32 %other, %v, 4, %b;\n";
    format!("{head}{}\nEND: ret;\n}}\n", body.replace("; ", ";\n"))
}

fn settings(blocks: u32) -> Settings {
    let mut settings = Settings::default();
    settings.kernel.properties = vec![Property::Race];
    settings.kernel.grid = Some(blocks.to_string().parse().unwrap());
    settings.kernel.arguments = vec!["0=zeros".parse().unwrap()];
    settings
}

/// The cut-outs of a kernel, which must have this verdict.
fn cuts(text: &str, settings: &Settings, verdict: Verdict) -> Vec<String> {
    let request = Request { is_exhaustive: verdict == Verdict::Holds, ..Request::default() };
    let explanation = explain::explain(&Source::new("kernel", text), settings, request).unwrap().remove(0);
    assert_eq!(explanation.report.outcome().results[&Property::Race], verdict, "{text}");
    let cut = |topic| match topic {
        Topic::Cut(cut) => Some(cut.text),
        Topic::Timeline(_) => None,
        other => panic!("{other:?}"),
    };
    explanation.topics.into_iter().filter_map(cut).collect()
}

fn race(test: &str) -> Verdict {
    check::check(&Source::new("test", test), &Settings::default()).unwrap()[0].outcome().results
        [&Property::Race]
        .clone()
}

/// Checks that a racy kernel and its cut-out both become race-free by one and the same change.
fn assert_fix_carries_over(
    racy: &str,
    settings: &Settings,
    [old, new]: [&str; 2],
    [old_in_test, new_in_test]: [&str; 2],
) {
    let cut = cuts(racy, settings, Verdict::Fails).remove(0);
    assert_eq!(race(&cut), Verdict::Fails, "{cut}");
    assert_eq!(race(&cut.replace(old_in_test, new_in_test)), Verdict::Holds, "{cut}");
    let chains = cuts(&racy.replace(old, new), settings, Verdict::Holds);
    assert!(!chains.is_empty() && chains.iter().all(|chain| race(chain) == Verdict::Holds), "{chains:?}");
}

#[test]
fn a_wait_count() {
    let (mut settings, fix) = (settings(1), ["wait_group 2", "wait_group 1"]);
    settings.kernel.arguments = vec!["tiles=4".parse().unwrap()];
    assert_fix_carries_over(&PIPELINE.replace(fix[1], fix[0]), &settings, fix, fix);
}

#[test]
fn a_scope_between_two_relays() {
    let body = "@!%first bra READ; setp.eq.u32 %p, %t, 40; @%p st.global.u32 [%g+4], 1; bar.sync 0; \
        @%zero st.release.cta.global.u32 [%g], 1; bra END; READ: @!%zero bra MEET; \
        SPIN: ld.relaxed.gpu.global.u32 %v, [%g]; setp.eq.u32 %p, %v, 0; @%p bra SPIN; fence.acq_rel.gpu; \
        MEET: bar.sync 0; @!%low ld.global.u32 %v, [%g+4];";
    let fix = ["fence.acq_rel.cta", "fence.acq_rel.gpu"];
    let racy = kernel(&body.replace("release.cta", "release.gpu").replace(fix[1], fix[0]));
    assert_fix_carries_over(&racy, &settings(2), fix, fix);
}

#[test]
fn a_relaxed_arrival_at_an_mbarrier() {
    let body = "@%zero mbarrier.init.shared.b64 [full], 32; bar.sync 0; @!%low bra WAIT; st.shared.u32 [%own], 1; \
        mbarrier.arrive.relaxed.cta.shared.b64 %s, [full]; bra END; \
        WAIT: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra WAIT; ld.shared.u32 %v, [%other];";
    let fix = ["arrive.relaxed", "arrive.release"];
    assert_fix_carries_over(&kernel(body), &settings(1), fix, fix);
}

#[test]
fn an_arrival_that_should_wait() {
    let body = "@!%low bra READ; st.shared.u32 [%own], 1; bar.sync 1, 64; bra END; READ: bar.arrive 1, 64; ld.shared.u32 %v, [%other];";
    let fix = ["bar.arrive", "bar.sync"];
    assert_fix_carries_over(&kernel(body), &settings(1), fix, fix);
}

#[test]
fn a_missing_proxy_fence() {
    let body = "st.shared.u32 [%own], 1; fence.sc.cta; bar.sync 0; @!%zero bra END; \
        cp.async.bulk.global.shared::cta.bulk_group [%g], [tile], 256; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    let fix = ["fence.sc.cta", "fence.proxy.async"];
    assert_fix_carries_over(&kernel(body), &settings(1), fix, fix);
}

#[test]
fn words() {
    let source = Source::new("pipeline.ptx", PIPELINE.replace("bar.sync 0;", ""));
    let mut settings = settings(1);
    settings.kernel.arguments = vec!["tiles=3".parse().unwrap()];
    let explanation = explain::explain(&source, &settings, Request::default()).unwrap().remove(0);
    let mut story = fenceline::report::story::tell(&source, &explanation);
    story.sections.truncate(2);
    insta::assert_snapshot!(
        anstream::adapter::strip_str(&fenceline::report::story::text::render(&source, &story)).to_string()
    );
}
