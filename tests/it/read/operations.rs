//! An operation means one thing, however it is written.

use fenceline::isa::{Operation, Order, Restriction, Scope, Space};
use fenceline::program::{Kind, Module, ParamKind};

use super::read;

/// The operations of the last function, each with its constant arguments and the names of those that are parameters.
fn operations(module: &Module) -> Vec<(Operation, Vec<String>)> {
    let function = module.functions.last().unwrap();
    let describe = |&operand: &fenceline::program::Operand| match function
        .params
        .iter()
        .find(|param| operand == param.reg.into())
    {
        Some(param) => param.name.clone(),
        None => operand.constant().map_or("?".to_owned(), |value| value.to_string()),
    };
    let machine = |kind: &Kind| match kind {
        Kind::Machine { operation, args, .. } => Some((*operation, args.iter().map(describe).collect())),
        _ => None,
    };
    function.instructions().filter_map(|instruction| machine(&instruction.kind)).collect()
}

fn in_llvm(code: &str) -> Vec<(Operation, Vec<String>)> {
    let code = code
        .replace("G ", "ptr addrspace(1) ")
        .replace("S ", "ptr addrspace(3) ")
        .replace("C ", "ptr addrspace(7) ");
    let params = "ptr addrspace(1) %g, ptr addrspace(3) %s, ptr addrspace(3) %m, ptr addrspace(7) %c, ptr %p, i32 %x, i32 %y, i1 %t";
    operations(&read(&format!("define void @f({params}) {{\n{code}\nret void\n}}")))
}

#[test]
fn nvvm_intrinsics_equal_their_instructions() {
    let table = [
        ("void", "barrier0()", "bar.sync 0"),
        ("void", "barrier.sync.cnt(i32 %x, i32 64)", "barrier.sync x, 64"),
        ("void", "barrier.cta.arrive.aligned.count(i32 1, i32 %y)", "bar.arrive 1, y"),
        ("i1", "barrier.cta.red.or.aligned.all(i32 0, i1 %t)", "bar.red.or.pred q, 0, t"),
        ("void", "barrier.cluster.arrive.relaxed.aligned()", "barrier.cluster.arrive.relaxed.aligned"),
        ("void", "membar.sys()", "membar.sys"),
        ("void", "fence.proxy.async.shared_cluster()", "fence.proxy.async.shared::cluster"),
        (
            "void",
            "fence.proxy.tensormap_generic.acquire.gpu(ptr %p, i32 128)",
            "fence.proxy.tensormap::generic.acquire.gpu [p], 128",
        ),
        (
            "void",
            "fence.release.sync_restrict.space.cta.scope.cluster()",
            "fence.release.sync_restrict::shared::cta.cluster",
        ),
        ("{i32, i1}", "shfl.sync.up.i32p(i32 7, i32 %x, i32 %y, i32 0)", "shfl.sync.up.b32 d|q, x, y, 0, 7"),
        ("i32", "vote.ballot.sync(i32 %x, i1 %t)", "vote.sync.ballot.b32 d, t, x"),
        ("i32", "match.any.sync.i32(i32 %x, i32 %y)", "match.any.sync.b32 d, y, x"),
        ("i32", "redux.sync.umin(i32 %x, i32 %y)", "redux.sync.min.u32 d, x, y"),
        (
            "void",
            "cp.async.ca.shared.global.8.s(S %s, G %g, i32 %x)",
            "cp.async.ca.shared.global.L2::cache_hint [s], [g], 8, x, p",
        ),
        (
            "void",
            "cp.async.mbarrier.arrive.noinc.shared(S %m)",
            "cp.async.mbarrier.arrive.noinc.shared.b64 [m]",
        ),
        ("void", "cp.async.bulk.wait.group.read(i32 1)", "cp.async.bulk.wait_group.read 1"),
        (
            "i64",
            "mbarrier.arrive.drop.noComplete.shared(S %m, i32 2)",
            "mbarrier.arrive_drop.noComplete.shared.b64 w, [m], 2",
        ),
        (
            "void",
            "mbarrier.arrive.expect.tx.relaxed.scope.cluster.space.cluster(C %c, i32 %x)",
            "mbarrier.arrive.expect_tx.relaxed.cluster.shared::cluster.b64 _, [c], x",
        ),
        (
            "i1",
            "mbarrier.try.wait.parity.tl.scope.cta.space.cta(S %m, i32 %x, i32 9)",
            "mbarrier.try_wait.parity.shared.b64 q, [m], x, 9",
        ),
        (
            "void",
            "cp.async.bulk.global.to.shared.cluster(C %c, S %m, G %g, i32 %x, i16 3, i64 0, i1 true, i1 false)",
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [c], [g], x, [m], 3",
        ),
        (
            "void",
            "cp.async.bulk.tensor.g2s.tile.2d(C %c, S %m, ptr %p, i32 %x, i32 %y, i16 0, i64 0, i1 false, i1 false, i32 0)",
            "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [c], [p, {x, y}], [m]",
        ),
        (
            "void",
            "cp.async.bulk.tensor.reduce.add.tile.1d(S %s, ptr %p, i32 %x, i64 0, i1 false)",
            "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.tile.bulk_group [p, {x}], [s]",
        ),
        (
            "void",
            "stmatrix.sync.aligned.m8n8.x2.trans.b16.p3(S %s, i32 %x, i32 %y)",
            "stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [s], {x, y}",
        ),
        (
            "{i32, i32}",
            "wmma.m16n16k16.load.a.col.stride.s8.p3(S %s, i32 %x)",
            "wmma.load.a.sync.aligned.col.m16n16k16.shared.s8 {d, e}, [s], x",
        ),
        (
            "{<2 x half>, <2 x half>}",
            "wmma.m8n32k16.load.c.row.f16.p1(G %g)",
            "wmma.load.c.sync.aligned.row.m8n32k16.global.f16 {d, e}, [g]",
        ),
        (
            "i32",
            "atomic.max.shared.ui.acq.rel.cta.i32.p3(S %s, i32 %x)",
            "atom.acq_rel.cta.shared.max.u32 d, [s], x",
        ),
        ("i32", "atomic.load.inc.32.p0(ptr %p, i32 %x)", "atom.inc.u32 d, [p], x"),
        ("i32", "ldg.global.i.i32.p1(G %g, i32 4)", "ld.global.nc.b32 d, [g]"),
        ("void", "wgmma.wait_group.sync.aligned(i64 1)", "wgmma.wait_group.sync.aligned 1"),
    ];
    for (returns, intrinsic, instruction) in table {
        let params = ".reg .b64 g, .reg .b64 s, .reg .b64 m, .reg .b64 c, .reg .b64 p, .reg .b32 x, .reg .b32 y, .reg .pred t";
        let expected = operations(&read(&format!(
            ".version 8.8\n.func f({params}) {{ .reg .b32 d, e; .reg .b64 w; .reg .pred q; {instruction}; }}"
        )));
        assert_eq!(expected.len(), 1, "{instruction}");
        assert_eq!(in_llvm(&format!("call {returns} @llvm.nvvm.{intrinsic}")), expected, "{intrinsic}");
    }
}

#[test]
fn accesses_are_no_wider_than_their_alignment() {
    let sizes = |code: &str| -> Vec<_> {
        let size = |(operation, _)| {
            if let Operation::Load(access) | Operation::Store(access) = operation {
                access.bytes()
            } else {
                0
            }
        };
        in_llvm(code).into_iter().map(size).collect()
    };
    assert_eq!(sizes("load <4 x float>, G %g, align 16"), [16]);
    assert_eq!(sizes("load <4 x float>, G %g, align 8"), [8, 8]);
    assert_eq!(sizes("load <3 x i32>, G %g"), [8, 4]);
    assert_eq!(sizes("store i32 %x, G %g, align 2"), [2, 2]);
    assert_eq!(sizes("store {i8, i32} zeroinitializer, G %g"), [1, 4]);
    assert_eq!(sizes("call void @llvm.memset.p1.i64(G align 4 %g, i8 0, i64 7, i1 false)"), [4, 2, 1]);
}

#[test]
fn amdgpu_fences_keep_their_scope_and_spaces() {
    let module = read(
        r#"target triple = "amdgcn-amd-amdhsa"
        define amdgpu_kernel void @k() {
          fence syncscope("cluster-one-as") release
          fence syncscope("wavefront") acquire, !mmra !0
          fence syncscope("one-as") seq_cst, !mmra !2
          ret void
        }
        !0 = !{!"amdgpu-synchronize-as", !"local"}
        !1 = !{!"amdgpu-synchronize-as", !"global"}
        !2 = !{!0, !1}"#,
    );
    let fence = |(operation, _)| match operation {
        Operation::Fence(fence) => (fence.order, fence.scope, fence.one_space, fence.restriction),
        other => panic!("{other:?}"),
    };
    let expected = [
        (Order::Release, Scope::Cluster, true, None),
        (Order::Acquire, Scope::Warp, false, Some(Restriction::Space(Space::Shared))),
        (Order::SeqCst, Scope::System, true, None),
    ];
    assert_eq!(operations(&module).into_iter().map(fence).collect::<Vec<_>>(), expected);
    assert_eq!(module.target.warp_size, 64);
}

#[test]
fn ptx_parameters_are_pointers_if_they_are_used_as_addresses() {
    let module = read(
        ".version 8.0
        .entry k(.param .u64 offset, .param .align 8 .b8 both[16], .param .u64 plain, .param .align 64 .b8 map[128]) {
          .reg .b64 %rd<9>;
          ld.param.u64 %rd0, [offset]; ld.param.u64 %rd1, [both+8]; ld.param.u32 %rd2, [both]; ld.param.u64 %rd3, [plain];
          cvta.to.global.u64 %rd4, %rd1;
          add.s64 %rd5, %rd0, %rd4;
          st.global.u32 [%rd5], %rd2;
          shl.b64 %rd6, %rd0, 2;
          add.s64 %rd7, %rd6, %rd3;
          mov.b64 %rd8, map;
          st.u64 [%rd7], %rd8;
        }",
    );
    let params: Vec<_> = module.functions[0].params.iter().map(|param| (&*param.name, param.kind)).collect();
    let (scalar, pointer) = (ParamKind::Scalar, ParamKind::Pointer(Space::Generic));
    assert_eq!(
        params,
        [
            ("offset", scalar),
            ("both", scalar),
            ("plain", pointer),
            ("map", ParamKind::Pointer(Space::Param)),
            ("both+8", pointer)
        ]
    );
}

#[test]
fn ptx_pointers_are_known_from_a_mangled_name_and_through_local_memory() {
    let module = read(
        ".version 8.0
        .entry _Z1kP4pairIiiEmm(.param .u64 unused, .param .u64 spilled, .param .u64 count) {
          .local .align 8 .b8 depot[16]; .reg .b64 a, b, n;
          ld.param.u64 a, [spilled]; ld.param.u64 n, [count]; st.local.v2.u64 [depot], {n, a};
          ld.local.u64 b, [depot+8]; ld.local.u64 n, [depot]; st.u64 [b], n;
          mov.u64 a, depot; st.u64 [b+8], a;
        }\0",
    );
    let is_pointer: Vec<_> =
        module.functions[0].params.iter().map(|param| param.kind != ParamKind::Scalar).collect();
    assert_eq!(is_pointer, [true, true, false]);
}

#[test]
fn a_zeroed_variable_that_the_device_only_reads_is_the_hosts_to_fill() {
    let module = read(
        ".version 8.0
        .global .u32 limit; .global .u32 counter; .const .u16 table[] = {1, 2};
        .entry k() { .reg .b32 r; ld.global.u32 r, [limit]; red.add.u32 [counter], r; }",
    );
    let initial: Vec<_> = module.globals.iter().map(|global| global.initial.as_deref()).collect();
    assert_eq!(initial, [None, Some(&[][..]), Some(&[1, 0, 2, 0][..])]);
}
