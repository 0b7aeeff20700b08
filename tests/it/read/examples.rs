//! Compiler output gets its verdict, end to end.

use fenceline::check::{Settings, check};
use fenceline::source::Source;
use fenceline::verdict::{Property, Verdict};

/// The verdict on races, for one block and these arguments.
fn race(text: &str, threads: u32, arguments: &[&str]) -> Verdict {
    let mut settings = Settings::default();
    (settings.kernel.grid, settings.kernel.block) = ("1".parse().ok(), threads.to_string().parse().ok());
    settings.kernel.arguments = arguments.iter().map(|argument| argument.parse().unwrap()).collect();
    check(&Source::new("input", text), &settings).unwrap()[0].outcome().results[&Property::Race].clone()
}

#[test]
fn the_example_matmul_races_only_when_broken() {
    let both =
        [include_str!("../../../examples/matmul.ll"), include_str!("../../../examples/matmul-broken.ll")];
    assert_eq!(both.map(|text| race(text, 128, &["n=64", "k=128"])), [Verdict::Holds, Verdict::Fails]);
}

#[test]
fn mlir_and_old_llvm_are_checked() {
    let reverse = include_str!("../inputs/gpu.mlir");
    assert_eq!(race(reverse, 64, &[]), Verdict::Holds);
    assert_eq!(race(&reverse.replacen("gpu.barrier", "", 1), 64, &[]), Verdict::Fails);
    assert_eq!(race(include_str!("../inputs/llvm-3.2.ll"), 64, &["n=1"]), Verdict::Holds);
}

#[test]
fn an_asynchronous_load_into_lds_needs_its_wait() {
    let kernel = |pending: u32| {
        format!(
            r#"target triple = "amdgpu11.00-amd-amdhsa"
            @lds = addrspace(3) global [64 x i32] poison
            define amdgpu_kernel void @k(ptr addrspace(1) %in) {{
              %wave = call i32 @llvm.amdgcn.wave.id()
              %row = getelementptr [32 x i32], ptr addrspace(3) @lds, i32 %wave
              call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %in, ptr addrspace(3) %row, i32 4, i32 0, i32 0)
              call void @llvm.amdgcn.asyncmark()
              call void @llvm.amdgcn.wait.asyncmark(i16 {pending})
              fence syncscope("workgroup") release
              call void @llvm.amdgcn.s.barrier.signal(i32 -1)
              call void @llvm.amdgcn.s.barrier.wait(i16 -1)
              fence syncscope("workgroup") acquire
              %first = load i32, ptr addrspace(3) @lds
              ret void
            }}"#
        )
    };
    assert_eq!([0, 1].map(|pending| race(&kernel(pending), 64, &[])), [Verdict::Holds, Verdict::Fails]);
}

#[test]
fn a_permute_across_rows_reads_the_lane_that_its_nibble_names() {
    let kernel = |low: u32| {
        format!(
            r#"target triple = "amdgpu11.00-amd-amdhsa"
            define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
              %own = call i32 @llvm.amdgcn.workitem.id.x()
              %other = call i32 @llvm.amdgcn.permlanex16.i32(i32 poison, i32 %own, i32 {low}, i32 -19088744, i1 true, i1 false)
              %distance = xor i32 %own, %other
              store i32 %distance, ptr addrspace(1) %out
              ret void
            }}"#
        )
    };
    assert_eq!(
        [0x7654_3210, 0x7654_3201].map(|low| race(&kernel(low), 32, &[])),
        [Verdict::Holds, Verdict::Fails]
    );
}

/// Every lane stores the position of the warp's largest value. Unless ties are broken, the lanes can disagree.
#[test]
fn lanes_that_agree_on_an_argmax_store_one_value() {
    let kernel = |on_tie: &str| {
        let step = |distance| {
            format!(
                "shfl.sync.bfly.b32 w, v, {distance}, 31, -1; shfl.sync.bfly.b32 j, i, {distance}, 31, -1;
                 setp.eq.s32 p, v, w; {on_tie} setp.gt.or.s32 p, v, w, p; selp.b32 v, v, w, p; selp.b32 i, i, j, p;"
            )
        };
        format!(
            ".version 8.0
            .entry k(.param .u64 in, .param .u64 out) {{
              .reg .b32 v, w, i, j; .reg .b64 a; .reg .pred p;
              mov.u32 i, %tid.x; ld.param.u64 a, [in]; mad.wide.u32 a, i, 4, a; ld.global.u32 v, [a];
              {}
              ld.param.u64 a, [out]; st.global.u32 [a], i;
            }}",
            [16, 8, 4, 2, 1].map(step).concat()
        )
    };
    assert_eq!(
        ["setp.lt.and.s32 p, i, j, p;", ""].map(|on_tie| race(&kernel(on_tie), 32, &[])),
        [Verdict::Holds, Verdict::Fails]
    );
}
