module {
  llvm.mlir.global internal @tile() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<512 x i8>
  llvm.mlir.global internal @table(dense<[3, 1, 2, 0]> : tensor<4xi32>) {addr_space = 1 : i32} : !llvm.array<4 x i32>
  llvm.func @mixed(%in: !llvm.ptr<1>, %flag: !llvm.ptr<1>, %map: !llvm.ptr, %n: i32) attributes {nvvm.kernel, nvvm.reqntid = array<i32: 32>} {
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %all = llvm.mlir.constant(-1 : i32) : i32
    %t = nvvm.read.ptx.sreg.tid.x range <i32, 0, 32> : i32
    %tile = llvm.mlir.addressof @tile : !llvm.ptr<3>
    %to = llvm.getelementptr %tile[%t] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, vector<4xi32>
    %from = llvm.getelementptr inbounds %in[%t, 0] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, !llvm.array<4 x i32>
    nvvm.cp.async.shared.global %to, %from, 16, cache = cg : !llvm.ptr<3>, !llvm.ptr<1>
    nvvm.cp.async.commit.group
    nvvm.cp.async.wait.group 0
    nvvm.barrier0
    %m = nvvm.ldmatrix %to {num = 2 : i32, layout = #nvvm.mma_layout<col>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>} : (!llvm.ptr<3>) -> !llvm.struct<(i32, i32)>
    %m1 = llvm.extractvalue %m[1] : !llvm.struct<(i32, i32)>
    %s = nvvm.shfl.sync bfly %all, %m1, %c1, %n : i32 -> i32
    %leader = nvvm.elect.sync -> i1
    nvvm.mbarrier.init %tile, %c1, predicate = %leader : !llvm.ptr<3>, i32, i1
    nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
    nvvm.cp.async.bulk.tensor.global.shared.cta %map, %tile, box[%c0, %c1] : !llvm.ptr, !llvm.ptr<3>
    nvvm.cp.async.bulk.commit.group
    nvvm.cp.async.bulk.wait_group 0 {read}
    nvvm.mbarrier.try_wait.parity %tile, %c0, %n : !llvm.ptr<3>, i32, i32
    nvvm.barrier id = %c1 number_of_threads = %n
    llvm.br ^spin(%c0 : i32)
  ^done:
    llvm.fence syncscope("device") release
    %old = llvm.atomicrmw _or %flag, %s syncscope("block") monotonic : !llvm.ptr<1>, i32
    llvm.store %seen, %flag atomic release {alignment = 4 : i64} : i32, !llvm.ptr<1>
    llvm.return
  ^spin(%tries: i32):
    %pair = llvm.cmpxchg %flag, %c0, %c1 acquire monotonic : !llvm.ptr<1>, i32
    %seen = llvm.extractvalue %pair[0] : !llvm.struct<(i32, i1)>
    %more = llvm.inline_asm has_side_effects "add.s32 $0, $1, 1;", "=r,r" %tries : (i32) -> i32
    llvm.switch %seen : i32, ^spin(%more : i32) [
      0: ^done
    ]
  }
}
