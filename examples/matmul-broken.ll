; ModuleID = 'matmul.cu'
source_filename = "matmul.cu"
target datalayout = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

%struct.uint3 = type { i32, i32, i32 }

@_ZZ6matmulE7a_tiles = internal addrspace(3) global [3 x [64 x [32 x i16]]] undef, align 16
@_ZZ6matmulE7b_tiles = internal addrspace(3) global [3 x [32 x [64 x i16]]] undef, align 16
@threadIdx = external dso_local local_unnamed_addr addrspace(1) global %struct.uint3, align 4
@blockIdx = external dso_local local_unnamed_addr addrspace(1) global %struct.uint3, align 4

; Function Attrs: convergent mustprogress noinline norecurse nounwind
define dso_local ptx_kernel void @matmul(ptr noundef %a, ptr noundef %b, ptr noundef writeonly captures(none) %c, i32 noundef %n, i32 noundef %k) local_unnamed_addr #0 !dbg !11 {
entry:
  %0 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !14, !tbaa !15
  %1 = load i32, ptr getelementptr inbounds nuw (i8, ptr addrspacecast (ptr addrspace(1) @blockIdx to ptr), i64 4), align 4, !dbg !17, !tbaa !18
  %conv = zext i32 %1 to i64, !dbg !19
  %conv1 = sext i32 %k to i64, !dbg !20
  %mul = shl nsw i64 %conv1, 6, !dbg !21
  %mul2 = mul i64 %mul, %conv, !dbg !22
  %add.ptr = getelementptr inbounds i16, ptr %a, i64 %mul2, !dbg !23
  %2 = load i32, ptr addrspacecast (ptr addrspace(1) @blockIdx to ptr), align 4, !dbg !24, !tbaa !15
  %mul3 = shl i32 %2, 6, !dbg !25
  %idx.ext = zext i32 %mul3 to i64, !dbg !26
  %add.ptr4 = getelementptr inbounds nuw i16, ptr %b, i64 %idx.ext, !dbg !26
  %conv6.i = sext i32 %n to i64
  %cmp.i = icmp sgt i32 %k, 0, !dbg !27
  %cond.i.i = select i1 %cmp.i, i32 16, i32 0
  %div11.i.i = lshr i32 %0, 2, !dbg !30
  %rem.i.i = shl i32 %0, 3, !dbg !33
  %mul1.i.i = and i32 %rem.i.i, 24, !dbg !33
  %idxprom.i.i = zext nneg i32 %div11.i.i to i64, !dbg !34
  %arrayidx.i.i = getelementptr inbounds nuw [32 x i16], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7a_tiles to ptr), i64 %idxprom.i.i, !dbg !34
  %idxprom2.i.i = zext nneg i32 %mul1.i.i to i64, !dbg !34
  %arrayidx3.i.i = getelementptr inbounds nuw i16, ptr %arrayidx.i.i, i64 %idxprom2.i.i, !dbg !34
  %3 = addrspacecast ptr %arrayidx3.i.i to ptr addrspace(3), !dbg !35
  %4 = ptrtoint ptr addrspace(3) %3 to i64, !dbg !41
  %conv.i.i.i = trunc i64 %4 to i32, !dbg !42
  %mul4.i.i = mul nsw i64 %idxprom.i.i, %conv1, !dbg !43
  %add.ptr.i.i = getelementptr inbounds i16, ptr %add.ptr, i64 %mul4.i.i, !dbg !44
  %add.ptr5.i.i = getelementptr inbounds nuw i16, ptr %add.ptr.i.i, i64 %idxprom2.i.i, !dbg !45
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i.i, ptr %add.ptr5.i.i, i32 %cond.i.i) #2, !dbg !46, !srcloc !47
  %5 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !48, !tbaa !15
  %add.i.1.i = add i32 %5, 128, !dbg !49
  %div11.i.1.i = lshr i32 %add.i.1.i, 2, !dbg !30
  %rem.i.1.i = shl i32 %5, 3, !dbg !33
  %mul1.i.1.i = and i32 %rem.i.1.i, 24, !dbg !33
  %idxprom.i.1.i = zext nneg i32 %div11.i.1.i to i64, !dbg !34
  %arrayidx.i.1.i = getelementptr inbounds nuw [32 x i16], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7a_tiles to ptr), i64 %idxprom.i.1.i, !dbg !34
  %idxprom2.i.1.i = zext nneg i32 %mul1.i.1.i to i64, !dbg !34
  %arrayidx3.i.1.i = getelementptr inbounds nuw i16, ptr %arrayidx.i.1.i, i64 %idxprom2.i.1.i, !dbg !34
  %6 = addrspacecast ptr %arrayidx3.i.1.i to ptr addrspace(3), !dbg !35
  %7 = ptrtoint ptr addrspace(3) %6 to i64, !dbg !41
  %conv.i.i.1.i = trunc i64 %7 to i32, !dbg !42
  %mul4.i.1.i = mul nsw i64 %idxprom.i.1.i, %conv1, !dbg !43
  %add.ptr.i.1.i = getelementptr inbounds i16, ptr %add.ptr, i64 %mul4.i.1.i, !dbg !44
  %add.ptr5.i.1.i = getelementptr inbounds nuw i16, ptr %add.ptr.i.1.i, i64 %idxprom2.i.1.i, !dbg !45
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i.1.i, ptr %add.ptr5.i.1.i, i32 %cond.i.i) #2, !dbg !46, !srcloc !47
  %8 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !50, !tbaa !15
  %div11.i20.i = lshr i32 %8, 3, !dbg !53
  %rem.i21.i = shl i32 %8, 3, !dbg !54
  %mul1.i22.i = and i32 %rem.i21.i, 56, !dbg !54
  %idxprom.i23.i = zext nneg i32 %div11.i20.i to i64, !dbg !55
  %arrayidx.i24.i = getelementptr inbounds nuw [64 x i16], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7b_tiles to ptr), i64 %idxprom.i23.i, !dbg !55
  %idxprom2.i25.i = zext nneg i32 %mul1.i22.i to i64, !dbg !55
  %arrayidx3.i26.i = getelementptr inbounds nuw i16, ptr %arrayidx.i24.i, i64 %idxprom2.i25.i, !dbg !55
  %9 = addrspacecast ptr %arrayidx3.i26.i to ptr addrspace(3), !dbg !56
  %10 = ptrtoint ptr addrspace(3) %9 to i64, !dbg !59
  %conv.i.i28.i = trunc i64 %10 to i32, !dbg !60
  %mul4.i29.i = mul nsw i64 %idxprom.i23.i, %conv6.i, !dbg !61
  %add.ptr.i30.i = getelementptr inbounds i16, ptr %add.ptr4, i64 %mul4.i29.i, !dbg !62
  %add.ptr5.i31.i = getelementptr inbounds nuw i16, ptr %add.ptr.i30.i, i64 %idxprom2.i25.i, !dbg !63
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i28.i, ptr %add.ptr5.i31.i, i32 %cond.i.i) #2, !dbg !64, !srcloc !47
  %11 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !50, !tbaa !15
  %add.i19.1.i = add i32 %11, 128, !dbg !65
  %div11.i20.1.i = lshr i32 %add.i19.1.i, 3, !dbg !53
  %rem.i21.1.i = shl i32 %11, 3, !dbg !54
  %mul1.i22.1.i = and i32 %rem.i21.1.i, 56, !dbg !54
  %idxprom.i23.1.i = zext nneg i32 %div11.i20.1.i to i64, !dbg !55
  %arrayidx.i24.1.i = getelementptr inbounds nuw [64 x i16], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7b_tiles to ptr), i64 %idxprom.i23.1.i, !dbg !55
  %idxprom2.i25.1.i = zext nneg i32 %mul1.i22.1.i to i64, !dbg !55
  %arrayidx3.i26.1.i = getelementptr inbounds nuw i16, ptr %arrayidx.i24.1.i, i64 %idxprom2.i25.1.i, !dbg !55
  %12 = addrspacecast ptr %arrayidx3.i26.1.i to ptr addrspace(3), !dbg !56
  %13 = ptrtoint ptr addrspace(3) %12 to i64, !dbg !59
  %conv.i.i28.1.i = trunc i64 %13 to i32, !dbg !60
  %mul4.i29.1.i = mul nsw i64 %idxprom.i23.1.i, %conv6.i, !dbg !61
  %add.ptr.i30.1.i = getelementptr inbounds i16, ptr %add.ptr4, i64 %mul4.i29.1.i, !dbg !62
  %add.ptr5.i31.1.i = getelementptr inbounds nuw i16, ptr %add.ptr.i30.1.i, i64 %idxprom2.i25.1.i, !dbg !63
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i28.1.i, ptr %add.ptr5.i31.1.i, i32 %cond.i.i) #2, !dbg !64, !srcloc !47
  tail call void asm sideeffect "cp.async.commit_group;", "~{memory}"() #2, !dbg !66, !srcloc !67
  %add.ptr.i.1 = getelementptr inbounds nuw i8, ptr %add.ptr, i64 64, !dbg !68
  %cmp.i.1 = icmp sgt i32 %k, 32, !dbg !27
  %cond.i.i.1 = select i1 %cmp.i.1, i32 16, i32 0
  %14 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !48, !tbaa !15
  %div11.i.i.1 = lshr i32 %14, 2, !dbg !30
  %rem.i.i.1 = shl i32 %14, 3, !dbg !33
  %mul1.i.i.1 = and i32 %rem.i.i.1, 24, !dbg !33
  %idxprom.i.i.1 = zext nneg i32 %div11.i.i.1 to i64, !dbg !34
  %arrayidx.i.i.1 = getelementptr inbounds nuw [32 x i16], ptr getelementptr inbounds nuw (i8, ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7a_tiles to ptr), i64 4096), i64 %idxprom.i.i.1, !dbg !34
  %idxprom2.i.i.1 = zext nneg i32 %mul1.i.i.1 to i64, !dbg !34
  %arrayidx3.i.i.1 = getelementptr inbounds nuw i16, ptr %arrayidx.i.i.1, i64 %idxprom2.i.i.1, !dbg !34
  %15 = addrspacecast ptr %arrayidx3.i.i.1 to ptr addrspace(3), !dbg !35
  %16 = ptrtoint ptr addrspace(3) %15 to i64, !dbg !41
  %conv.i.i.i.1 = trunc i64 %16 to i32, !dbg !42
  %mul4.i.i.1 = mul nsw i64 %idxprom.i.i.1, %conv1, !dbg !43
  %add.ptr.i.i.1 = getelementptr inbounds i16, ptr %add.ptr.i.1, i64 %mul4.i.i.1, !dbg !44
  %add.ptr5.i.i.1 = getelementptr inbounds nuw i16, ptr %add.ptr.i.i.1, i64 %idxprom2.i.i.1, !dbg !45
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i.i.1, ptr nonnull %add.ptr5.i.i.1, i32 %cond.i.i.1) #2, !dbg !46, !srcloc !47
  %17 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !48, !tbaa !15
  %add.i.1.i.1 = add i32 %17, 128, !dbg !49
  %div11.i.1.i.1 = lshr i32 %add.i.1.i.1, 2, !dbg !30
  %rem.i.1.i.1 = shl i32 %17, 3, !dbg !33
  %mul1.i.1.i.1 = and i32 %rem.i.1.i.1, 24, !dbg !33
  %idxprom.i.1.i.1 = zext nneg i32 %div11.i.1.i.1 to i64, !dbg !34
  %arrayidx.i.1.i.1 = getelementptr inbounds nuw [32 x i16], ptr getelementptr inbounds nuw (i8, ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7a_tiles to ptr), i64 4096), i64 %idxprom.i.1.i.1, !dbg !34
  %idxprom2.i.1.i.1 = zext nneg i32 %mul1.i.1.i.1 to i64, !dbg !34
  %arrayidx3.i.1.i.1 = getelementptr inbounds nuw i16, ptr %arrayidx.i.1.i.1, i64 %idxprom2.i.1.i.1, !dbg !34
  %18 = addrspacecast ptr %arrayidx3.i.1.i.1 to ptr addrspace(3), !dbg !35
  %19 = ptrtoint ptr addrspace(3) %18 to i64, !dbg !41
  %conv.i.i.1.i.1 = trunc i64 %19 to i32, !dbg !42
  %mul4.i.1.i.1 = mul nsw i64 %idxprom.i.1.i.1, %conv1, !dbg !43
  %add.ptr.i.1.i.1 = getelementptr inbounds i16, ptr %add.ptr.i.1, i64 %mul4.i.1.i.1, !dbg !44
  %add.ptr5.i.1.i.1 = getelementptr inbounds nuw i16, ptr %add.ptr.i.1.i.1, i64 %idxprom2.i.1.i.1, !dbg !45
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i.1.i.1, ptr nonnull %add.ptr5.i.1.i.1, i32 %cond.i.i.1) #2, !dbg !46, !srcloc !47
  %add.ptr7.i.1.idx = shl nsw i64 %conv6.i, 6, !dbg !69
  %add.ptr7.i.1 = getelementptr inbounds i8, ptr %add.ptr4, i64 %add.ptr7.i.1.idx, !dbg !69
  %20 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !50, !tbaa !15
  %div11.i20.i.1 = lshr i32 %20, 3, !dbg !53
  %rem.i21.i.1 = shl i32 %20, 3, !dbg !54
  %mul1.i22.i.1 = and i32 %rem.i21.i.1, 56, !dbg !54
  %idxprom.i23.i.1 = zext nneg i32 %div11.i20.i.1 to i64, !dbg !55
  %arrayidx.i24.i.1 = getelementptr inbounds nuw [64 x i16], ptr getelementptr inbounds nuw (i8, ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7b_tiles to ptr), i64 4096), i64 %idxprom.i23.i.1, !dbg !55
  %idxprom2.i25.i.1 = zext nneg i32 %mul1.i22.i.1 to i64, !dbg !55
  %arrayidx3.i26.i.1 = getelementptr inbounds nuw i16, ptr %arrayidx.i24.i.1, i64 %idxprom2.i25.i.1, !dbg !55
  %21 = addrspacecast ptr %arrayidx3.i26.i.1 to ptr addrspace(3), !dbg !56
  %22 = ptrtoint ptr addrspace(3) %21 to i64, !dbg !59
  %conv.i.i28.i.1 = trunc i64 %22 to i32, !dbg !60
  %mul4.i29.i.1 = mul nsw i64 %idxprom.i23.i.1, %conv6.i, !dbg !61
  %add.ptr.i30.i.1 = getelementptr inbounds i16, ptr %add.ptr7.i.1, i64 %mul4.i29.i.1, !dbg !62
  %add.ptr5.i31.i.1 = getelementptr inbounds nuw i16, ptr %add.ptr.i30.i.1, i64 %idxprom2.i25.i.1, !dbg !63
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i28.i.1, ptr %add.ptr5.i31.i.1, i32 %cond.i.i.1) #2, !dbg !64, !srcloc !47
  %23 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !50, !tbaa !15
  %add.i19.1.i.1 = add i32 %23, 128, !dbg !65
  %div11.i20.1.i.1 = lshr i32 %add.i19.1.i.1, 3, !dbg !53
  %rem.i21.1.i.1 = shl i32 %23, 3, !dbg !54
  %mul1.i22.1.i.1 = and i32 %rem.i21.1.i.1, 56, !dbg !54
  %idxprom.i23.1.i.1 = zext nneg i32 %div11.i20.1.i.1 to i64, !dbg !55
  %arrayidx.i24.1.i.1 = getelementptr inbounds nuw [64 x i16], ptr getelementptr inbounds nuw (i8, ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7b_tiles to ptr), i64 4096), i64 %idxprom.i23.1.i.1, !dbg !55
  %idxprom2.i25.1.i.1 = zext nneg i32 %mul1.i22.1.i.1 to i64, !dbg !55
  %arrayidx3.i26.1.i.1 = getelementptr inbounds nuw i16, ptr %arrayidx.i24.1.i.1, i64 %idxprom2.i25.1.i.1, !dbg !55
  %24 = addrspacecast ptr %arrayidx3.i26.1.i.1 to ptr addrspace(3), !dbg !56
  %25 = ptrtoint ptr addrspace(3) %24 to i64, !dbg !59
  %conv.i.i28.1.i.1 = trunc i64 %25 to i32, !dbg !60
  %mul4.i29.1.i.1 = mul nsw i64 %idxprom.i23.1.i.1, %conv6.i, !dbg !61
  %add.ptr.i30.1.i.1 = getelementptr inbounds i16, ptr %add.ptr7.i.1, i64 %mul4.i29.1.i.1, !dbg !62
  %add.ptr5.i31.1.i.1 = getelementptr inbounds nuw i16, ptr %add.ptr.i30.1.i.1, i64 %idxprom2.i25.1.i.1, !dbg !63
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i28.1.i.1, ptr %add.ptr5.i31.1.i.1, i32 %cond.i.i.1) #2, !dbg !64, !srcloc !47
  tail call void asm sideeffect "cp.async.commit_group;", "~{memory}"() #2, !dbg !66, !srcloc !67
  %26 = lshr i32 %0, 1
  %mul18 = and i32 %26, 2147483632
  br i1 %cmp.i, label %for.body9.lr.ph, label %for.cond.cleanup8, !dbg !70

for.body9.lr.ph:                                  ; preds = %entry
  %rem19 = and i32 %0, 15
  %add20 = or disjoint i32 %mul18, %rem19
  %idxprom21 = zext nneg i32 %add20 to i64
  %invariant.gep = getelementptr [32 x i16], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7a_tiles to ptr), i64 %idxprom21, !dbg !70
  %27 = lshr i32 %0, 1
  %mul24 = and i32 %27, 8
  %idxprom26 = zext nneg i32 %mul24 to i64
  %idxprom41 = zext nneg i32 %rem19 to i64
  %28 = zext nneg i32 %mul24 to i64
  %29 = zext nneg i32 %rem19 to i64
  br label %for.body9, !dbg !70

for.cond.cleanup8:                                ; preds = %for.body9, %entry
  %sums.sroa.0.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.1254, %for.body9 ], !dbg !71
  %sums.sroa.8.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.1255, %for.body9 ], !dbg !71
  %sums.sroa.13.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.1256, %for.body9 ], !dbg !71
  %sums.sroa.18.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.1257, %for.body9 ], !dbg !71
  %sums.sroa.23.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.1.1, %for.body9 ], !dbg !71
  %sums.sroa.28.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.1.1, %for.body9 ], !dbg !71
  %sums.sroa.33.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.1.1, %for.body9 ], !dbg !71
  %sums.sroa.38.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.1.1, %for.body9 ], !dbg !71
  %sums.sroa.43.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.2.1, %for.body9 ], !dbg !71
  %sums.sroa.48.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.2.1, %for.body9 ], !dbg !71
  %sums.sroa.53.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.2.1, %for.body9 ], !dbg !71
  %sums.sroa.58.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.2.1, %for.body9 ], !dbg !71
  %sums.sroa.63.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.3.1, %for.body9 ], !dbg !71
  %sums.sroa.68.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.3.1, %for.body9 ], !dbg !71
  %sums.sroa.73.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.3.1, %for.body9 ], !dbg !71
  %sums.sroa.78.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.3.1, %for.body9 ], !dbg !71
  %sums.sroa.83.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.4.1, %for.body9 ], !dbg !71
  %sums.sroa.88.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.4.1, %for.body9 ], !dbg !71
  %sums.sroa.93.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.4.1, %for.body9 ], !dbg !71
  %sums.sroa.98.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.4.1, %for.body9 ], !dbg !71
  %sums.sroa.103.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.5.1, %for.body9 ], !dbg !71
  %sums.sroa.108.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.5.1, %for.body9 ], !dbg !71
  %sums.sroa.113.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.5.1, %for.body9 ], !dbg !71
  %sums.sroa.118.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.5.1, %for.body9 ], !dbg !71
  %sums.sroa.123.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.6.1, %for.body9 ], !dbg !71
  %sums.sroa.128.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.6.1, %for.body9 ], !dbg !71
  %sums.sroa.133.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.6.1, %for.body9 ], !dbg !71
  %sums.sroa.138.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.6.1, %for.body9 ], !dbg !71
  %sums.sroa.143.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult61.7.1, %for.body9 ], !dbg !71
  %sums.sroa.148.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult62.7.1, %for.body9 ], !dbg !71
  %sums.sroa.153.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult63.7.1, %for.body9 ], !dbg !71
  %sums.sroa.158.0 = phi float [ 0.000000e+00, %entry ], [ %asmresult64.7.1, %for.body9 ], !dbg !71
  tail call void asm sideeffect "cp.async.wait_all;", "~{memory}"() #2, !dbg !72, !srcloc !73
  %30 = load i32, ptr getelementptr inbounds nuw (i8, ptr addrspacecast (ptr addrspace(1) @blockIdx to ptr), i64 4), align 4, !dbg !74, !tbaa !18
  %mul76 = shl i32 %30, 6, !dbg !75
  %add78 = add i32 %mul76, %mul18, !dbg !76
  %div79157 = and i32 %div11.i.i, 7, !dbg !77
  %add80 = or disjoint i32 %add78, %div79157, !dbg !78
  %conv81 = zext i32 %add80 to i64, !dbg !79
  %mul83 = mul nsw i64 %conv81, %conv6.i, !dbg !80
  %31 = load i32, ptr addrspacecast (ptr addrspace(1) @blockIdx to ptr), align 4, !dbg !81, !tbaa !15
  %mul84 = shl i32 %31, 6, !dbg !82
  %conv85 = zext i32 %mul84 to i64, !dbg !83
  %rem87 = shl i32 %0, 1, !dbg !84
  %mul88 = and i32 %rem87, 6, !dbg !84
  %conv89 = zext nneg i32 %mul88 to i64, !dbg !85
  %32 = getelementptr float, ptr %c, i64 %mul83, !dbg !86
  %33 = getelementptr float, ptr %32, i64 %conv85, !dbg !86
  %add.ptr91 = getelementptr float, ptr %33, i64 %conv89, !dbg !86
  %add.ptr117.idx = shl nsw i64 %conv6.i, 5
  %add.ptr117 = getelementptr inbounds i8, ptr %add.ptr91, i64 %add.ptr117.idx
  store float %sums.sroa.0.0, ptr %add.ptr91, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 4, !dbg !87
  store float %sums.sroa.8.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx, align 4, !dbg !87, !tbaa !88
  store float %sums.sroa.13.0, ptr %add.ptr117, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 4, !dbg !90
  store float %sums.sroa.18.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx, align 4, !dbg !90, !tbaa !88
  %add.ptr106.1 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 32, !dbg !91
  store float %sums.sroa.23.0, ptr %add.ptr106.1, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.1 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 36, !dbg !87
  store float %sums.sroa.28.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.1, align 4, !dbg !87, !tbaa !88
  %add.ptr120.1 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 32, !dbg !92
  store float %sums.sroa.33.0, ptr %add.ptr120.1, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.1 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 36, !dbg !90
  store float %sums.sroa.38.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.1, align 4, !dbg !90, !tbaa !88
  %add.ptr106.2 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 64, !dbg !91
  store float %sums.sroa.43.0, ptr %add.ptr106.2, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.2 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 68, !dbg !87
  store float %sums.sroa.48.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.2, align 4, !dbg !87, !tbaa !88
  %add.ptr120.2 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 64, !dbg !92
  store float %sums.sroa.53.0, ptr %add.ptr120.2, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.2 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 68, !dbg !90
  store float %sums.sroa.58.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.2, align 4, !dbg !90, !tbaa !88
  %add.ptr106.3 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 96, !dbg !91
  store float %sums.sroa.63.0, ptr %add.ptr106.3, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.3 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 100, !dbg !87
  store float %sums.sroa.68.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.3, align 4, !dbg !87, !tbaa !88
  %add.ptr120.3 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 96, !dbg !92
  store float %sums.sroa.73.0, ptr %add.ptr120.3, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.3 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 100, !dbg !90
  store float %sums.sroa.78.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.3, align 4, !dbg !90, !tbaa !88
  %add.ptr106.4 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 128, !dbg !91
  store float %sums.sroa.83.0, ptr %add.ptr106.4, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.4 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 132, !dbg !87
  store float %sums.sroa.88.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.4, align 4, !dbg !87, !tbaa !88
  %add.ptr120.4 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 128, !dbg !92
  store float %sums.sroa.93.0, ptr %add.ptr120.4, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.4 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 132, !dbg !90
  store float %sums.sroa.98.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.4, align 4, !dbg !90, !tbaa !88
  %add.ptr106.5 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 160, !dbg !91
  store float %sums.sroa.103.0, ptr %add.ptr106.5, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.5 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 164, !dbg !87
  store float %sums.sroa.108.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.5, align 4, !dbg !87, !tbaa !88
  %add.ptr120.5 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 160, !dbg !92
  store float %sums.sroa.113.0, ptr %add.ptr120.5, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.5 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 164, !dbg !90
  store float %sums.sroa.118.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.5, align 4, !dbg !90, !tbaa !88
  %add.ptr106.6 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 192, !dbg !91
  store float %sums.sroa.123.0, ptr %add.ptr106.6, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.6 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 196, !dbg !87
  store float %sums.sroa.128.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.6, align 4, !dbg !87, !tbaa !88
  %add.ptr120.6 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 192, !dbg !92
  store float %sums.sroa.133.0, ptr %add.ptr120.6, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.6 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 196, !dbg !90
  store float %sums.sroa.138.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.6, align 4, !dbg !90, !tbaa !88
  %add.ptr106.7 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 224, !dbg !91
  store float %sums.sroa.143.0, ptr %add.ptr106.7, align 8, !dbg !87, !tbaa !88
  %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.7 = getelementptr inbounds nuw i8, ptr %add.ptr91, i64 228, !dbg !87
  store float %sums.sroa.148.0, ptr %ref.tmp.sroa.4.0.add.ptr106.sroa_idx.7, align 4, !dbg !87, !tbaa !88
  %add.ptr120.7 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 224, !dbg !92
  store float %sums.sroa.153.0, ptr %add.ptr120.7, align 8, !dbg !90, !tbaa !88
  %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.7 = getelementptr inbounds nuw i8, ptr %add.ptr117, i64 228, !dbg !90
  store float %sums.sroa.158.0, ptr %ref.tmp107.sroa.4.0.add.ptr120.sroa_idx.7, align 4, !dbg !90, !tbaa !88
  ret void, !dbg !93

for.body9:                                        ; preds = %for.body9.lr.ph, %for.body9
  %sums.sroa.0.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.1254, %for.body9 ], !dbg !71
  %sums.sroa.8.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.1255, %for.body9 ], !dbg !71
  %sums.sroa.13.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.1256, %for.body9 ], !dbg !71
  %sums.sroa.18.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.1257, %for.body9 ], !dbg !71
  %sums.sroa.23.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.1.1, %for.body9 ], !dbg !71
  %sums.sroa.28.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.1.1, %for.body9 ], !dbg !71
  %sums.sroa.33.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.1.1, %for.body9 ], !dbg !71
  %sums.sroa.38.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.1.1, %for.body9 ], !dbg !71
  %sums.sroa.43.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.2.1, %for.body9 ], !dbg !71
  %sums.sroa.48.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.2.1, %for.body9 ], !dbg !71
  %sums.sroa.53.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.2.1, %for.body9 ], !dbg !71
  %sums.sroa.58.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.2.1, %for.body9 ], !dbg !71
  %sums.sroa.63.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.3.1, %for.body9 ], !dbg !71
  %sums.sroa.68.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.3.1, %for.body9 ], !dbg !71
  %sums.sroa.73.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.3.1, %for.body9 ], !dbg !71
  %sums.sroa.78.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.3.1, %for.body9 ], !dbg !71
  %sums.sroa.83.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.4.1, %for.body9 ], !dbg !71
  %sums.sroa.88.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.4.1, %for.body9 ], !dbg !71
  %sums.sroa.93.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.4.1, %for.body9 ], !dbg !71
  %sums.sroa.98.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.4.1, %for.body9 ], !dbg !71
  %sums.sroa.103.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.5.1, %for.body9 ], !dbg !71
  %sums.sroa.108.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.5.1, %for.body9 ], !dbg !71
  %sums.sroa.113.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.5.1, %for.body9 ], !dbg !71
  %sums.sroa.118.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.5.1, %for.body9 ], !dbg !71
  %sums.sroa.123.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.6.1, %for.body9 ], !dbg !71
  %sums.sroa.128.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.6.1, %for.body9 ], !dbg !71
  %sums.sroa.133.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.6.1, %for.body9 ], !dbg !71
  %sums.sroa.138.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.6.1, %for.body9 ], !dbg !71
  %sums.sroa.143.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult61.7.1, %for.body9 ], !dbg !71
  %sums.sroa.148.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult62.7.1, %for.body9 ], !dbg !71
  %sums.sroa.153.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult63.7.1, %for.body9 ], !dbg !71
  %sums.sroa.158.1 = phi float [ 0.000000e+00, %for.body9.lr.ph ], [ %asmresult64.7.1, %for.body9 ], !dbg !71
  %reading.0246 = phi i32 [ 0, %for.body9.lr.ph ], [ %cond, %for.body9 ]
  %writing.0245 = phi i32 [ 2, %for.body9.lr.ph ], [ %reading.0246, %for.body9 ]
  %done.0244 = phi i32 [ 0, %for.body9.lr.ph ], [ %add74, %for.body9 ]
  tail call void asm sideeffect "cp.async.wait_group $0;", "n,~{memory}"(i32 2) #2, !dbg !94, !srcloc !95
  tail call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0), !dbg !96
  %add = add nuw nsw i32 %done.0244, 64, !dbg !97
  %idxprom.i162 = sext i32 %writing.0245 to i64, !dbg !98
  %arrayidx.i163 = getelementptr inbounds [64 x [32 x i16]], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7a_tiles to ptr), i64 %idxprom.i162, !dbg !98
  %idx.ext.i164 = zext nneg i32 %add to i64, !dbg !100
  %add.ptr.i165 = getelementptr inbounds nuw i16, ptr %add.ptr, i64 %idx.ext.i164, !dbg !100
  %cmp.i167 = icmp slt i32 %add, %k, !dbg !101
  %cond.i.i168 = select i1 %cmp.i167, i32 16, i32 0
  %34 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !102, !tbaa !15
  %div11.i.i169 = lshr i32 %34, 2, !dbg !104
  %rem.i.i170 = shl i32 %34, 3, !dbg !105
  %mul1.i.i171 = and i32 %rem.i.i170, 24, !dbg !105
  %idxprom.i.i172 = zext nneg i32 %div11.i.i169 to i64, !dbg !106
  %arrayidx.i.i173 = getelementptr inbounds nuw [32 x i16], ptr %arrayidx.i163, i64 %idxprom.i.i172, !dbg !106
  %idxprom2.i.i174 = zext nneg i32 %mul1.i.i171 to i64, !dbg !106
  %arrayidx3.i.i175 = getelementptr inbounds nuw i16, ptr %arrayidx.i.i173, i64 %idxprom2.i.i174, !dbg !106
  %35 = addrspacecast ptr %arrayidx3.i.i175 to ptr addrspace(3), !dbg !107
  %36 = ptrtoint ptr addrspace(3) %35 to i64, !dbg !110
  %conv.i.i.i176 = trunc i64 %36 to i32, !dbg !111
  %mul4.i.i177 = mul nuw nsw i64 %idxprom.i.i172, %conv1, !dbg !112
  %add.ptr.i.i178 = getelementptr inbounds nuw i16, ptr %add.ptr.i165, i64 %mul4.i.i177, !dbg !113
  %add.ptr5.i.i179 = getelementptr inbounds nuw i16, ptr %add.ptr.i.i178, i64 %idxprom2.i.i174, !dbg !114
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i.i176, ptr nonnull %add.ptr5.i.i179, i32 %cond.i.i168) #2, !dbg !115, !srcloc !47
  %37 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !102, !tbaa !15
  %add.i.1.i180 = add i32 %37, 128, !dbg !116
  %div11.i.1.i181 = lshr i32 %add.i.1.i180, 2, !dbg !104
  %rem.i.1.i182 = shl i32 %37, 3, !dbg !105
  %mul1.i.1.i183 = and i32 %rem.i.1.i182, 24, !dbg !105
  %idxprom.i.1.i184 = zext nneg i32 %div11.i.1.i181 to i64, !dbg !106
  %arrayidx.i.1.i185 = getelementptr inbounds nuw [32 x i16], ptr %arrayidx.i163, i64 %idxprom.i.1.i184, !dbg !106
  %idxprom2.i.1.i186 = zext nneg i32 %mul1.i.1.i183 to i64, !dbg !106
  %arrayidx3.i.1.i187 = getelementptr inbounds nuw i16, ptr %arrayidx.i.1.i185, i64 %idxprom2.i.1.i186, !dbg !106
  %38 = addrspacecast ptr %arrayidx3.i.1.i187 to ptr addrspace(3), !dbg !107
  %39 = ptrtoint ptr addrspace(3) %38 to i64, !dbg !110
  %conv.i.i.1.i188 = trunc i64 %39 to i32, !dbg !111
  %mul4.i.1.i189 = mul nuw nsw i64 %idxprom.i.1.i184, %conv1, !dbg !112
  %add.ptr.i.1.i190 = getelementptr inbounds nuw i16, ptr %add.ptr.i165, i64 %mul4.i.1.i189, !dbg !113
  %add.ptr5.i.1.i191 = getelementptr inbounds nuw i16, ptr %add.ptr.i.1.i190, i64 %idxprom2.i.1.i186, !dbg !114
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i.1.i188, ptr nonnull %add.ptr5.i.1.i191, i32 %cond.i.i168) #2, !dbg !115, !srcloc !47
  %arrayidx3.i192 = getelementptr inbounds [32 x [64 x i16]], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7b_tiles to ptr), i64 %idxprom.i162, !dbg !117
  %mul.i194 = mul nsw i64 %idx.ext.i164, %conv6.i, !dbg !118
  %add.ptr7.i195 = getelementptr inbounds i16, ptr %add.ptr4, i64 %mul.i194, !dbg !119
  %40 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !120, !tbaa !15
  %div11.i20.i198 = lshr i32 %40, 3, !dbg !122
  %rem.i21.i199 = shl i32 %40, 3, !dbg !123
  %mul1.i22.i200 = and i32 %rem.i21.i199, 56, !dbg !123
  %idxprom.i23.i201 = zext nneg i32 %div11.i20.i198 to i64, !dbg !124
  %arrayidx.i24.i202 = getelementptr inbounds nuw [64 x i16], ptr %arrayidx3.i192, i64 %idxprom.i23.i201, !dbg !124
  %idxprom2.i25.i203 = zext nneg i32 %mul1.i22.i200 to i64, !dbg !124
  %arrayidx3.i26.i204 = getelementptr inbounds nuw i16, ptr %arrayidx.i24.i202, i64 %idxprom2.i25.i203, !dbg !124
  %41 = addrspacecast ptr %arrayidx3.i26.i204 to ptr addrspace(3), !dbg !125
  %42 = ptrtoint ptr addrspace(3) %41 to i64, !dbg !128
  %conv.i.i28.i205 = trunc i64 %42 to i32, !dbg !129
  %mul4.i29.i206 = mul nsw i64 %idxprom.i23.i201, %conv6.i, !dbg !130
  %add.ptr.i30.i207 = getelementptr inbounds i16, ptr %add.ptr7.i195, i64 %mul4.i29.i206, !dbg !131
  %add.ptr5.i31.i208 = getelementptr inbounds nuw i16, ptr %add.ptr.i30.i207, i64 %idxprom2.i25.i203, !dbg !132
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i28.i205, ptr %add.ptr5.i31.i208, i32 %cond.i.i168) #2, !dbg !133, !srcloc !47
  %43 = load i32, ptr addrspacecast (ptr addrspace(1) @threadIdx to ptr), align 4, !dbg !120, !tbaa !15
  %add.i19.1.i209 = add i32 %43, 128, !dbg !134
  %div11.i20.1.i210 = lshr i32 %add.i19.1.i209, 3, !dbg !122
  %rem.i21.1.i211 = shl i32 %43, 3, !dbg !123
  %mul1.i22.1.i212 = and i32 %rem.i21.1.i211, 56, !dbg !123
  %idxprom.i23.1.i213 = zext nneg i32 %div11.i20.1.i210 to i64, !dbg !124
  %arrayidx.i24.1.i214 = getelementptr inbounds nuw [64 x i16], ptr %arrayidx3.i192, i64 %idxprom.i23.1.i213, !dbg !124
  %idxprom2.i25.1.i215 = zext nneg i32 %mul1.i22.1.i212 to i64, !dbg !124
  %arrayidx3.i26.1.i216 = getelementptr inbounds nuw i16, ptr %arrayidx.i24.1.i214, i64 %idxprom2.i25.1.i215, !dbg !124
  %44 = addrspacecast ptr %arrayidx3.i26.1.i216 to ptr addrspace(3), !dbg !125
  %45 = ptrtoint ptr addrspace(3) %44 to i64, !dbg !128
  %conv.i.i28.1.i217 = trunc i64 %45 to i32, !dbg !129
  %mul4.i29.1.i218 = mul nsw i64 %idxprom.i23.1.i213, %conv6.i, !dbg !130
  %add.ptr.i30.1.i219 = getelementptr inbounds i16, ptr %add.ptr7.i195, i64 %mul4.i29.1.i218, !dbg !131
  %add.ptr5.i31.1.i220 = getelementptr inbounds nuw i16, ptr %add.ptr.i30.1.i219, i64 %idxprom2.i25.1.i215, !dbg !132
  tail call void asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"(i32 %conv.i.i28.1.i217, ptr %add.ptr5.i31.1.i220, i32 %cond.i.i168) #2, !dbg !133, !srcloc !47
  tail call void asm sideeffect "cp.async.commit_group;", "~{memory}"() #2, !dbg !135, !srcloc !67
  %idxprom = sext i32 %reading.0246 to i64
  %gep = getelementptr [64 x [32 x i16]], ptr %invariant.gep, i64 %idxprom
  %arrayidx38 = getelementptr inbounds [32 x [64 x i16]], ptr addrspacecast (ptr addrspace(3) @_ZZ6matmulE7b_tiles to ptr), i64 %idxprom
  %arrayidx27 = getelementptr inbounds nuw i16, ptr %gep, i64 %idxprom26, !dbg !136
  %46 = addrspacecast ptr %arrayidx27 to ptr addrspace(3), !dbg !137
  %47 = ptrtoint ptr addrspace(3) %46 to i64, !dbg !140
  %conv.i160 = trunc i64 %47 to i32, !dbg !141
  %48 = tail call { i32, i32, i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];", "=r,=r,=r,=r,r,~{memory}"(i32 %conv.i160) #2, !dbg !142, !srcloc !143
  %asmresult = extractvalue { i32, i32, i32, i32 } %48, 0, !dbg !142
  %asmresult28 = extractvalue { i32, i32, i32, i32 } %48, 1, !dbg !142
  %asmresult29 = extractvalue { i32, i32, i32, i32 } %48, 2, !dbg !142
  %asmresult30 = extractvalue { i32, i32, i32, i32 } %48, 3, !dbg !142
  %arrayidx42 = getelementptr inbounds nuw [64 x i16], ptr %arrayidx38, i64 %idxprom41
  %49 = addrspacecast ptr %arrayidx42 to ptr addrspace(3), !dbg !144
  %50 = ptrtoint ptr addrspace(3) %49 to i64, !dbg !147
  %conv.i = trunc i64 %50 to i32, !dbg !148
  %51 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i) #2, !dbg !149, !srcloc !150
  %asmresult47 = extractvalue { i32, i32 } %51, 0, !dbg !149
  %asmresult48 = extractvalue { i32, i32 } %51, 1, !dbg !149
  %52 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47, i32 %asmresult48, float %sums.sroa.0.1, float %sums.sroa.8.1, float %sums.sroa.13.1, float %sums.sroa.18.1) #3, !dbg !151, !srcloc !152
  %asmresult61 = extractvalue { float, float, float, float } %52, 0, !dbg !151
  %asmresult62 = extractvalue { float, float, float, float } %52, 1, !dbg !151
  %asmresult63 = extractvalue { float, float, float, float } %52, 2, !dbg !151
  %asmresult64 = extractvalue { float, float, float, float } %52, 3, !dbg !151
  %arrayidx45.1 = getelementptr inbounds nuw i8, ptr %arrayidx42, i64 16, !dbg !153
  %53 = addrspacecast ptr %arrayidx45.1 to ptr addrspace(3), !dbg !144
  %54 = ptrtoint ptr addrspace(3) %53 to i64, !dbg !147
  %conv.i.1 = trunc i64 %54 to i32, !dbg !148
  %55 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.1) #2, !dbg !149, !srcloc !150
  %asmresult47.1 = extractvalue { i32, i32 } %55, 0, !dbg !149
  %asmresult48.1 = extractvalue { i32, i32 } %55, 1, !dbg !149
  %56 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47.1, i32 %asmresult48.1, float %sums.sroa.23.1, float %sums.sroa.28.1, float %sums.sroa.33.1, float %sums.sroa.38.1) #3, !dbg !151, !srcloc !152
  %asmresult61.1 = extractvalue { float, float, float, float } %56, 0, !dbg !151
  %asmresult62.1 = extractvalue { float, float, float, float } %56, 1, !dbg !151
  %asmresult63.1 = extractvalue { float, float, float, float } %56, 2, !dbg !151
  %asmresult64.1 = extractvalue { float, float, float, float } %56, 3, !dbg !151
  %arrayidx45.2 = getelementptr inbounds nuw i8, ptr %arrayidx42, i64 32, !dbg !153
  %57 = addrspacecast ptr %arrayidx45.2 to ptr addrspace(3), !dbg !144
  %58 = ptrtoint ptr addrspace(3) %57 to i64, !dbg !147
  %conv.i.2 = trunc i64 %58 to i32, !dbg !148
  %59 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.2) #2, !dbg !149, !srcloc !150
  %asmresult47.2 = extractvalue { i32, i32 } %59, 0, !dbg !149
  %asmresult48.2 = extractvalue { i32, i32 } %59, 1, !dbg !149
  %60 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47.2, i32 %asmresult48.2, float %sums.sroa.43.1, float %sums.sroa.48.1, float %sums.sroa.53.1, float %sums.sroa.58.1) #3, !dbg !151, !srcloc !152
  %asmresult61.2 = extractvalue { float, float, float, float } %60, 0, !dbg !151
  %asmresult62.2 = extractvalue { float, float, float, float } %60, 1, !dbg !151
  %asmresult63.2 = extractvalue { float, float, float, float } %60, 2, !dbg !151
  %asmresult64.2 = extractvalue { float, float, float, float } %60, 3, !dbg !151
  %arrayidx45.3 = getelementptr inbounds nuw i8, ptr %arrayidx42, i64 48, !dbg !153
  %61 = addrspacecast ptr %arrayidx45.3 to ptr addrspace(3), !dbg !144
  %62 = ptrtoint ptr addrspace(3) %61 to i64, !dbg !147
  %conv.i.3 = trunc i64 %62 to i32, !dbg !148
  %63 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.3) #2, !dbg !149, !srcloc !150
  %asmresult47.3 = extractvalue { i32, i32 } %63, 0, !dbg !149
  %asmresult48.3 = extractvalue { i32, i32 } %63, 1, !dbg !149
  %64 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47.3, i32 %asmresult48.3, float %sums.sroa.63.1, float %sums.sroa.68.1, float %sums.sroa.73.1, float %sums.sroa.78.1) #3, !dbg !151, !srcloc !152
  %asmresult61.3 = extractvalue { float, float, float, float } %64, 0, !dbg !151
  %asmresult62.3 = extractvalue { float, float, float, float } %64, 1, !dbg !151
  %asmresult63.3 = extractvalue { float, float, float, float } %64, 2, !dbg !151
  %asmresult64.3 = extractvalue { float, float, float, float } %64, 3, !dbg !151
  %arrayidx45.4 = getelementptr inbounds nuw i8, ptr %arrayidx42, i64 64, !dbg !153
  %65 = addrspacecast ptr %arrayidx45.4 to ptr addrspace(3), !dbg !144
  %66 = ptrtoint ptr addrspace(3) %65 to i64, !dbg !147
  %conv.i.4 = trunc i64 %66 to i32, !dbg !148
  %67 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.4) #2, !dbg !149, !srcloc !150
  %asmresult47.4 = extractvalue { i32, i32 } %67, 0, !dbg !149
  %asmresult48.4 = extractvalue { i32, i32 } %67, 1, !dbg !149
  %68 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47.4, i32 %asmresult48.4, float %sums.sroa.83.1, float %sums.sroa.88.1, float %sums.sroa.93.1, float %sums.sroa.98.1) #3, !dbg !151, !srcloc !152
  %asmresult61.4 = extractvalue { float, float, float, float } %68, 0, !dbg !151
  %asmresult62.4 = extractvalue { float, float, float, float } %68, 1, !dbg !151
  %asmresult63.4 = extractvalue { float, float, float, float } %68, 2, !dbg !151
  %asmresult64.4 = extractvalue { float, float, float, float } %68, 3, !dbg !151
  %arrayidx45.5 = getelementptr inbounds nuw i8, ptr %arrayidx42, i64 80, !dbg !153
  %69 = addrspacecast ptr %arrayidx45.5 to ptr addrspace(3), !dbg !144
  %70 = ptrtoint ptr addrspace(3) %69 to i64, !dbg !147
  %conv.i.5 = trunc i64 %70 to i32, !dbg !148
  %71 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.5) #2, !dbg !149, !srcloc !150
  %asmresult47.5 = extractvalue { i32, i32 } %71, 0, !dbg !149
  %asmresult48.5 = extractvalue { i32, i32 } %71, 1, !dbg !149
  %72 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47.5, i32 %asmresult48.5, float %sums.sroa.103.1, float %sums.sroa.108.1, float %sums.sroa.113.1, float %sums.sroa.118.1) #3, !dbg !151, !srcloc !152
  %asmresult61.5 = extractvalue { float, float, float, float } %72, 0, !dbg !151
  %asmresult62.5 = extractvalue { float, float, float, float } %72, 1, !dbg !151
  %asmresult63.5 = extractvalue { float, float, float, float } %72, 2, !dbg !151
  %asmresult64.5 = extractvalue { float, float, float, float } %72, 3, !dbg !151
  %arrayidx45.6 = getelementptr inbounds nuw i8, ptr %arrayidx42, i64 96, !dbg !153
  %73 = addrspacecast ptr %arrayidx45.6 to ptr addrspace(3), !dbg !144
  %74 = ptrtoint ptr addrspace(3) %73 to i64, !dbg !147
  %conv.i.6 = trunc i64 %74 to i32, !dbg !148
  %75 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.6) #2, !dbg !149, !srcloc !150
  %asmresult47.6 = extractvalue { i32, i32 } %75, 0, !dbg !149
  %asmresult48.6 = extractvalue { i32, i32 } %75, 1, !dbg !149
  %76 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47.6, i32 %asmresult48.6, float %sums.sroa.123.1, float %sums.sroa.128.1, float %sums.sroa.133.1, float %sums.sroa.138.1) #3, !dbg !151, !srcloc !152
  %asmresult61.6 = extractvalue { float, float, float, float } %76, 0, !dbg !151
  %asmresult62.6 = extractvalue { float, float, float, float } %76, 1, !dbg !151
  %asmresult63.6 = extractvalue { float, float, float, float } %76, 2, !dbg !151
  %asmresult64.6 = extractvalue { float, float, float, float } %76, 3, !dbg !151
  %arrayidx45.7 = getelementptr inbounds nuw i8, ptr %arrayidx42, i64 112, !dbg !153
  %77 = addrspacecast ptr %arrayidx45.7 to ptr addrspace(3), !dbg !144
  %78 = ptrtoint ptr addrspace(3) %77 to i64, !dbg !147
  %conv.i.7 = trunc i64 %78 to i32, !dbg !148
  %79 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.7) #2, !dbg !149, !srcloc !150
  %asmresult47.7 = extractvalue { i32, i32 } %79, 0, !dbg !149
  %asmresult48.7 = extractvalue { i32, i32 } %79, 1, !dbg !149
  %80 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult, i32 %asmresult28, i32 %asmresult29, i32 %asmresult30, i32 %asmresult47.7, i32 %asmresult48.7, float %sums.sroa.143.1, float %sums.sroa.148.1, float %sums.sroa.153.1, float %sums.sroa.158.1) #3, !dbg !151, !srcloc !152
  %asmresult61.7 = extractvalue { float, float, float, float } %80, 0, !dbg !151
  %asmresult62.7 = extractvalue { float, float, float, float } %80, 1, !dbg !151
  %asmresult63.7 = extractvalue { float, float, float, float } %80, 2, !dbg !151
  %asmresult64.7 = extractvalue { float, float, float, float } %80, 3, !dbg !151
  %81 = getelementptr inbounds nuw i16, ptr %gep, i64 %28, !dbg !136
  %arrayidx27.1 = getelementptr inbounds nuw i8, ptr %81, i64 32, !dbg !136
  %82 = addrspacecast ptr %arrayidx27.1 to ptr addrspace(3), !dbg !137
  %83 = ptrtoint ptr addrspace(3) %82 to i64, !dbg !140
  %conv.i160.1 = trunc i64 %83 to i32, !dbg !141
  %84 = tail call { i32, i32, i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];", "=r,=r,=r,=r,r,~{memory}"(i32 %conv.i160.1) #2, !dbg !142, !srcloc !143
  %asmresult.1 = extractvalue { i32, i32, i32, i32 } %84, 0, !dbg !142
  %asmresult28.1 = extractvalue { i32, i32, i32, i32 } %84, 1, !dbg !142
  %asmresult29.1 = extractvalue { i32, i32, i32, i32 } %84, 2, !dbg !142
  %asmresult30.1 = extractvalue { i32, i32, i32, i32 } %84, 3, !dbg !142
  %85 = getelementptr inbounds nuw [64 x i16], ptr %arrayidx38, i64 %29
  %arrayidx42.1 = getelementptr inbounds nuw i8, ptr %85, i64 2048
  %86 = addrspacecast ptr %arrayidx42.1 to ptr addrspace(3), !dbg !144
  %87 = ptrtoint ptr addrspace(3) %86 to i64, !dbg !147
  %conv.i.1248 = trunc i64 %87 to i32, !dbg !148
  %88 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.1248) #2, !dbg !149, !srcloc !150
  %asmresult47.1249 = extractvalue { i32, i32 } %88, 0, !dbg !149
  %asmresult48.1250 = extractvalue { i32, i32 } %88, 1, !dbg !149
  %89 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.1249, i32 %asmresult48.1250, float %asmresult61, float %asmresult62, float %asmresult63, float %asmresult64) #3, !dbg !151, !srcloc !152
  %asmresult61.1254 = extractvalue { float, float, float, float } %89, 0, !dbg !151
  %asmresult62.1255 = extractvalue { float, float, float, float } %89, 1, !dbg !151
  %asmresult63.1256 = extractvalue { float, float, float, float } %89, 2, !dbg !151
  %asmresult64.1257 = extractvalue { float, float, float, float } %89, 3, !dbg !151
  %arrayidx45.1.1 = getelementptr inbounds nuw i8, ptr %85, i64 2064, !dbg !153
  %90 = addrspacecast ptr %arrayidx45.1.1 to ptr addrspace(3), !dbg !144
  %91 = ptrtoint ptr addrspace(3) %90 to i64, !dbg !147
  %conv.i.1.1 = trunc i64 %91 to i32, !dbg !148
  %92 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.1.1) #2, !dbg !149, !srcloc !150
  %asmresult47.1.1 = extractvalue { i32, i32 } %92, 0, !dbg !149
  %asmresult48.1.1 = extractvalue { i32, i32 } %92, 1, !dbg !149
  %93 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.1.1, i32 %asmresult48.1.1, float %asmresult61.1, float %asmresult62.1, float %asmresult63.1, float %asmresult64.1) #3, !dbg !151, !srcloc !152
  %asmresult61.1.1 = extractvalue { float, float, float, float } %93, 0, !dbg !151
  %asmresult62.1.1 = extractvalue { float, float, float, float } %93, 1, !dbg !151
  %asmresult63.1.1 = extractvalue { float, float, float, float } %93, 2, !dbg !151
  %asmresult64.1.1 = extractvalue { float, float, float, float } %93, 3, !dbg !151
  %arrayidx45.2.1 = getelementptr inbounds nuw i8, ptr %85, i64 2080, !dbg !153
  %94 = addrspacecast ptr %arrayidx45.2.1 to ptr addrspace(3), !dbg !144
  %95 = ptrtoint ptr addrspace(3) %94 to i64, !dbg !147
  %conv.i.2.1 = trunc i64 %95 to i32, !dbg !148
  %96 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.2.1) #2, !dbg !149, !srcloc !150
  %asmresult47.2.1 = extractvalue { i32, i32 } %96, 0, !dbg !149
  %asmresult48.2.1 = extractvalue { i32, i32 } %96, 1, !dbg !149
  %97 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.2.1, i32 %asmresult48.2.1, float %asmresult61.2, float %asmresult62.2, float %asmresult63.2, float %asmresult64.2) #3, !dbg !151, !srcloc !152
  %asmresult61.2.1 = extractvalue { float, float, float, float } %97, 0, !dbg !151
  %asmresult62.2.1 = extractvalue { float, float, float, float } %97, 1, !dbg !151
  %asmresult63.2.1 = extractvalue { float, float, float, float } %97, 2, !dbg !151
  %asmresult64.2.1 = extractvalue { float, float, float, float } %97, 3, !dbg !151
  %arrayidx45.3.1 = getelementptr inbounds nuw i8, ptr %85, i64 2096, !dbg !153
  %98 = addrspacecast ptr %arrayidx45.3.1 to ptr addrspace(3), !dbg !144
  %99 = ptrtoint ptr addrspace(3) %98 to i64, !dbg !147
  %conv.i.3.1 = trunc i64 %99 to i32, !dbg !148
  %100 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.3.1) #2, !dbg !149, !srcloc !150
  %asmresult47.3.1 = extractvalue { i32, i32 } %100, 0, !dbg !149
  %asmresult48.3.1 = extractvalue { i32, i32 } %100, 1, !dbg !149
  %101 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.3.1, i32 %asmresult48.3.1, float %asmresult61.3, float %asmresult62.3, float %asmresult63.3, float %asmresult64.3) #3, !dbg !151, !srcloc !152
  %asmresult61.3.1 = extractvalue { float, float, float, float } %101, 0, !dbg !151
  %asmresult62.3.1 = extractvalue { float, float, float, float } %101, 1, !dbg !151
  %asmresult63.3.1 = extractvalue { float, float, float, float } %101, 2, !dbg !151
  %asmresult64.3.1 = extractvalue { float, float, float, float } %101, 3, !dbg !151
  %arrayidx45.4.1 = getelementptr inbounds nuw i8, ptr %85, i64 2112, !dbg !153
  %102 = addrspacecast ptr %arrayidx45.4.1 to ptr addrspace(3), !dbg !144
  %103 = ptrtoint ptr addrspace(3) %102 to i64, !dbg !147
  %conv.i.4.1 = trunc i64 %103 to i32, !dbg !148
  %104 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.4.1) #2, !dbg !149, !srcloc !150
  %asmresult47.4.1 = extractvalue { i32, i32 } %104, 0, !dbg !149
  %asmresult48.4.1 = extractvalue { i32, i32 } %104, 1, !dbg !149
  %105 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.4.1, i32 %asmresult48.4.1, float %asmresult61.4, float %asmresult62.4, float %asmresult63.4, float %asmresult64.4) #3, !dbg !151, !srcloc !152
  %asmresult61.4.1 = extractvalue { float, float, float, float } %105, 0, !dbg !151
  %asmresult62.4.1 = extractvalue { float, float, float, float } %105, 1, !dbg !151
  %asmresult63.4.1 = extractvalue { float, float, float, float } %105, 2, !dbg !151
  %asmresult64.4.1 = extractvalue { float, float, float, float } %105, 3, !dbg !151
  %arrayidx45.5.1 = getelementptr inbounds nuw i8, ptr %85, i64 2128, !dbg !153
  %106 = addrspacecast ptr %arrayidx45.5.1 to ptr addrspace(3), !dbg !144
  %107 = ptrtoint ptr addrspace(3) %106 to i64, !dbg !147
  %conv.i.5.1 = trunc i64 %107 to i32, !dbg !148
  %108 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.5.1) #2, !dbg !149, !srcloc !150
  %asmresult47.5.1 = extractvalue { i32, i32 } %108, 0, !dbg !149
  %asmresult48.5.1 = extractvalue { i32, i32 } %108, 1, !dbg !149
  %109 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.5.1, i32 %asmresult48.5.1, float %asmresult61.5, float %asmresult62.5, float %asmresult63.5, float %asmresult64.5) #3, !dbg !151, !srcloc !152
  %asmresult61.5.1 = extractvalue { float, float, float, float } %109, 0, !dbg !151
  %asmresult62.5.1 = extractvalue { float, float, float, float } %109, 1, !dbg !151
  %asmresult63.5.1 = extractvalue { float, float, float, float } %109, 2, !dbg !151
  %asmresult64.5.1 = extractvalue { float, float, float, float } %109, 3, !dbg !151
  %arrayidx45.6.1 = getelementptr inbounds nuw i8, ptr %85, i64 2144, !dbg !153
  %110 = addrspacecast ptr %arrayidx45.6.1 to ptr addrspace(3), !dbg !144
  %111 = ptrtoint ptr addrspace(3) %110 to i64, !dbg !147
  %conv.i.6.1 = trunc i64 %111 to i32, !dbg !148
  %112 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.6.1) #2, !dbg !149, !srcloc !150
  %asmresult47.6.1 = extractvalue { i32, i32 } %112, 0, !dbg !149
  %asmresult48.6.1 = extractvalue { i32, i32 } %112, 1, !dbg !149
  %113 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.6.1, i32 %asmresult48.6.1, float %asmresult61.6, float %asmresult62.6, float %asmresult63.6, float %asmresult64.6) #3, !dbg !151, !srcloc !152
  %asmresult61.6.1 = extractvalue { float, float, float, float } %113, 0, !dbg !151
  %asmresult62.6.1 = extractvalue { float, float, float, float } %113, 1, !dbg !151
  %asmresult63.6.1 = extractvalue { float, float, float, float } %113, 2, !dbg !151
  %asmresult64.6.1 = extractvalue { float, float, float, float } %113, 3, !dbg !151
  %arrayidx45.7.1 = getelementptr inbounds nuw i8, ptr %85, i64 2160, !dbg !153
  %114 = addrspacecast ptr %arrayidx45.7.1 to ptr addrspace(3), !dbg !144
  %115 = ptrtoint ptr addrspace(3) %114 to i64, !dbg !147
  %conv.i.7.1 = trunc i64 %115 to i32, !dbg !148
  %116 = tail call { i32, i32 } asm sideeffect "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {$0, $1}, [$2];", "=r,=r,r,~{memory}"(i32 %conv.i.7.1) #2, !dbg !149, !srcloc !150
  %asmresult47.7.1 = extractvalue { i32, i32 } %116, 0, !dbg !149
  %asmresult48.7.1 = extractvalue { i32, i32 } %116, 1, !dbg !149
  %117 = tail call contract { float, float, float, float } asm "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};", "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"(i32 %asmresult.1, i32 %asmresult28.1, i32 %asmresult29.1, i32 %asmresult30.1, i32 %asmresult47.7.1, i32 %asmresult48.7.1, float %asmresult61.7, float %asmresult62.7, float %asmresult63.7, float %asmresult64.7) #3, !dbg !151, !srcloc !152
  %asmresult61.7.1 = extractvalue { float, float, float, float } %117, 0, !dbg !151
  %asmresult62.7.1 = extractvalue { float, float, float, float } %117, 1, !dbg !151
  %asmresult63.7.1 = extractvalue { float, float, float, float } %117, 2, !dbg !151
  %asmresult64.7.1 = extractvalue { float, float, float, float } %117, 3, !dbg !151
  %cmp71 = icmp eq i32 %reading.0246, 2, !dbg !154
  %add72 = add nsw i32 %reading.0246, 1, !dbg !155
  %cond = select i1 %cmp71, i32 0, i32 %add72, !dbg !155
  %add74 = add nuw nsw i32 %done.0244, 32, !dbg !156
  %cmp7 = icmp slt i32 %add74, %k, !dbg !157
  br i1 %cmp7, label %for.body9, label %for.cond.cleanup8, !dbg !70, !llvm.loop !158
}

; Function Attrs: convergent nocallback nounwind
declare void @llvm.nvvm.barrier.cta.sync.aligned.all(i32) #1

attributes #0 = { convergent mustprogress noinline norecurse nounwind "frame-pointer"="all" "no-trapping-math"="true" "nvvm.maxntid"="128" "stack-protector-buffer-size"="8" "target-cpu"="sm_80" "target-features"="+ptx75,+sm_80" "uniform-work-group-size"="true" }
attributes #1 = { convergent nocallback nounwind }
attributes #2 = { convergent nounwind }
attributes #3 = { convergent nounwind memory(none) }

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3, !4, !5, !6}
!llvm.errno.tbaa = !{!7}

!0 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus_14, file: !1, isOptimized: true, runtimeVersion: 0, emissionKind: DebugDirectivesOnly, splitDebugInlining: false, nameTableKind: None)
!1 = !DIFile(filename: "matmul.cu", directory: ".")
!2 = !{i32 7, !"Dwarf Version", i32 2}
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = !{i32 1, !"wchar_size", i32 4}
!5 = !{i32 4, !"nvvm-reflect-ftz", i32 0}
!6 = !{i32 7, !"frame-pointer", i32 2}
!7 = !{!8, !8, i64 0}
!8 = !{!"int", !9, i64 0}
!9 = !{!"omnipotent char", !10, i64 0}
!10 = !{!"Simple C++ TBAA"}
!11 = distinct !DISubprogram(name: "matmul", scope: !1, file: !1, line: 28, type: !12, scopeLine: 28, flags: DIFlagPrototyped, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!12 = !DISubroutineType(types: !13)
!13 = !{}
!14 = !DILocation(line: 30, column: 29, scope: !11)
!15 = !{!16, !8, i64 0}
!16 = !{!"_ZTS5uint3", !8, i64 0, !8, i64 4, !8, i64 8}
!17 = !DILocation(line: 31, column: 23, scope: !11)
!18 = !{!16, !8, i64 4}
!19 = !DILocation(line: 31, column: 14, scope: !11)
!20 = !DILocation(line: 31, column: 34, scope: !11)
!21 = !DILocation(line: 31, column: 25, scope: !11)
!22 = !DILocation(line: 31, column: 32, scope: !11)
!23 = !DILocation(line: 31, column: 5, scope: !11)
!24 = !DILocation(line: 32, column: 17, scope: !11)
!25 = !DILocation(line: 32, column: 19, scope: !11)
!26 = !DILocation(line: 32, column: 5, scope: !11)
!27 = !DILocation(line: 35, column: 57, scope: !28, inlinedAt: !29)
!28 = distinct !DISubprogram(name: "operator()", scope: !1, file: !1, line: 34, type: !12, scopeLine: 34, flags: DIFlagPrototyped, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!29 = distinct !DILocation(line: 39, column: 52, scope: !11)
!30 = !DILocation(line: 22, column: 64, scope: !31, inlinedAt: !32)
!31 = distinct !DISubprogram(name: "fetch<64, 32>", scope: !1, file: !1, line: 19, type: !12, scopeLine: 19, flags: DIFlagPrototyped, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!32 = distinct !DILocation(line: 35, column: 5, scope: !28, inlinedAt: !29)
!33 = !DILocation(line: 22, column: 112, scope: !31, inlinedAt: !32)
!34 = !DILocation(line: 24, column: 41, scope: !31, inlinedAt: !32)
!35 = !DILocation(line: 178, column: 66, scope: !36, inlinedAt: !38)
!36 = distinct !DISubprogram(name: "__cvta_generic_to_shared", scope: !37, file: !37, line: 177, type: !12, scopeLine: 177, flags: DIFlagPrototyped, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!37 = !DIFile(filename: "./../src/read/prelude.h", directory: ".")
!38 = distinct !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !40)
!39 = distinct !DISubprogram(name: "shared_address", scope: !1, file: !1, line: 13, type: !12, scopeLine: 13, flags: DIFlagPrototyped, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!40 = distinct !DILocation(line: 24, column: 25, scope: !31, inlinedAt: !32)
!41 = !DILocation(line: 178, column: 10, scope: !36, inlinedAt: !38)
!42 = !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !40)
!43 = !DILocation(line: 24, column: 75, scope: !31, inlinedAt: !32)
!44 = !DILocation(line: 24, column: 69, scope: !31, inlinedAt: !32)
!45 = !DILocation(line: 24, column: 84, scope: !31, inlinedAt: !32)
!46 = !DILocation(line: 23, column: 5, scope: !31, inlinedAt: !32)
!47 = !{i64 1124}
!48 = !DILocation(line: 22, column: 49, scope: !31, inlinedAt: !32)
!49 = !DILocation(line: 22, column: 37, scope: !31, inlinedAt: !32)
!50 = !DILocation(line: 22, column: 49, scope: !51, inlinedAt: !52)
!51 = distinct !DISubprogram(name: "fetch<32, 64>", scope: !1, file: !1, line: 19, type: !12, scopeLine: 19, flags: DIFlagPrototyped, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!52 = distinct !DILocation(line: 36, column: 5, scope: !28, inlinedAt: !29)
!53 = !DILocation(line: 22, column: 64, scope: !51, inlinedAt: !52)
!54 = !DILocation(line: 22, column: 112, scope: !51, inlinedAt: !52)
!55 = !DILocation(line: 24, column: 41, scope: !51, inlinedAt: !52)
!56 = !DILocation(line: 178, column: 66, scope: !36, inlinedAt: !57)
!57 = distinct !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !58)
!58 = distinct !DILocation(line: 24, column: 25, scope: !51, inlinedAt: !52)
!59 = !DILocation(line: 178, column: 10, scope: !36, inlinedAt: !57)
!60 = !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !58)
!61 = !DILocation(line: 24, column: 75, scope: !51, inlinedAt: !52)
!62 = !DILocation(line: 24, column: 69, scope: !51, inlinedAt: !52)
!63 = !DILocation(line: 24, column: 84, scope: !51, inlinedAt: !52)
!64 = !DILocation(line: 23, column: 5, scope: !51, inlinedAt: !52)
!65 = !DILocation(line: 22, column: 37, scope: !51, inlinedAt: !52)
!66 = !DILocation(line: 37, column: 5, scope: !28, inlinedAt: !29)
!67 = !{i64 1852}
!68 = !DILocation(line: 35, column: 41, scope: !28, inlinedAt: !29)
!69 = !DILocation(line: 36, column: 41, scope: !28, inlinedAt: !29)
!70 = !DILocation(line: 44, column: 3, scope: !11)
!71 = !DILocation(line: 0, scope: !11)
!72 = !DILocation(line: 69, column: 3, scope: !11)
!73 = !{i64 3540}
!74 = !DILocation(line: 71, column: 24, scope: !11)
!75 = !DILocation(line: 71, column: 26, scope: !11)
!76 = !DILocation(line: 71, column: 33, scope: !11)
!77 = !DILocation(line: 71, column: 52, scope: !11)
!78 = !DILocation(line: 71, column: 45, scope: !11)
!79 = !DILocation(line: 71, column: 14, scope: !11)
!80 = !DILocation(line: 71, column: 57, scope: !11)
!81 = !DILocation(line: 71, column: 72, scope: !11)
!82 = !DILocation(line: 71, column: 74, scope: !11)
!83 = !DILocation(line: 71, column: 63, scope: !11)
!84 = !DILocation(line: 71, column: 92, scope: !11)
!85 = !DILocation(line: 71, column: 83, scope: !11)
!86 = !DILocation(line: 71, column: 5, scope: !11)
!87 = !DILocation(line: 74, column: 31, scope: !11)
!88 = !{!89, !89, i64 0}
!89 = !{!"float", !9, i64 0}
!90 = !DILocation(line: 75, column: 40, scope: !11)
!91 = !DILocation(line: 74, column: 5, scope: !11)
!92 = !DILocation(line: 75, column: 5, scope: !11)
!93 = !DILocation(line: 77, column: 1, scope: !11)
!94 = !DILocation(line: 46, column: 5, scope: !11)
!95 = !{i64 2236}
!96 = !DILocation(line: 47, column: 5, scope: !11)
!97 = !DILocation(line: 49, column: 31, scope: !11)
!98 = !DILocation(line: 35, column: 23, scope: !28, inlinedAt: !99)
!99 = distinct !DILocation(line: 49, column: 5, scope: !11)
!100 = !DILocation(line: 35, column: 41, scope: !28, inlinedAt: !99)
!101 = !DILocation(line: 35, column: 57, scope: !28, inlinedAt: !99)
!102 = !DILocation(line: 22, column: 49, scope: !31, inlinedAt: !103)
!103 = distinct !DILocation(line: 35, column: 5, scope: !28, inlinedAt: !99)
!104 = !DILocation(line: 22, column: 64, scope: !31, inlinedAt: !103)
!105 = !DILocation(line: 22, column: 112, scope: !31, inlinedAt: !103)
!106 = !DILocation(line: 24, column: 41, scope: !31, inlinedAt: !103)
!107 = !DILocation(line: 178, column: 66, scope: !36, inlinedAt: !108)
!108 = distinct !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !109)
!109 = distinct !DILocation(line: 24, column: 25, scope: !31, inlinedAt: !103)
!110 = !DILocation(line: 178, column: 10, scope: !36, inlinedAt: !108)
!111 = !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !109)
!112 = !DILocation(line: 24, column: 75, scope: !31, inlinedAt: !103)
!113 = !DILocation(line: 24, column: 69, scope: !31, inlinedAt: !103)
!114 = !DILocation(line: 24, column: 84, scope: !31, inlinedAt: !103)
!115 = !DILocation(line: 23, column: 5, scope: !31, inlinedAt: !103)
!116 = !DILocation(line: 22, column: 37, scope: !31, inlinedAt: !103)
!117 = !DILocation(line: 36, column: 23, scope: !28, inlinedAt: !99)
!118 = !DILocation(line: 36, column: 54, scope: !28, inlinedAt: !99)
!119 = !DILocation(line: 36, column: 41, scope: !28, inlinedAt: !99)
!120 = !DILocation(line: 22, column: 49, scope: !51, inlinedAt: !121)
!121 = distinct !DILocation(line: 36, column: 5, scope: !28, inlinedAt: !99)
!122 = !DILocation(line: 22, column: 64, scope: !51, inlinedAt: !121)
!123 = !DILocation(line: 22, column: 112, scope: !51, inlinedAt: !121)
!124 = !DILocation(line: 24, column: 41, scope: !51, inlinedAt: !121)
!125 = !DILocation(line: 178, column: 66, scope: !36, inlinedAt: !126)
!126 = distinct !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !127)
!127 = distinct !DILocation(line: 24, column: 25, scope: !51, inlinedAt: !121)
!128 = !DILocation(line: 178, column: 10, scope: !36, inlinedAt: !126)
!129 = !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !127)
!130 = !DILocation(line: 24, column: 75, scope: !51, inlinedAt: !121)
!131 = !DILocation(line: 24, column: 69, scope: !51, inlinedAt: !121)
!132 = !DILocation(line: 24, column: 84, scope: !51, inlinedAt: !121)
!133 = !DILocation(line: 23, column: 5, scope: !51, inlinedAt: !121)
!134 = !DILocation(line: 22, column: 37, scope: !51, inlinedAt: !121)
!135 = !DILocation(line: 37, column: 5, scope: !28, inlinedAt: !99)
!136 = !DILocation(line: 55, column: 42, scope: !11)
!137 = !DILocation(line: 178, column: 66, scope: !36, inlinedAt: !138)
!138 = distinct !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !139)
!139 = distinct !DILocation(line: 55, column: 26, scope: !11)
!140 = !DILocation(line: 178, column: 10, scope: !36, inlinedAt: !138)
!141 = !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !139)
!142 = !DILocation(line: 53, column: 7, scope: !11)
!143 = !{i64 2582}
!144 = !DILocation(line: 178, column: 66, scope: !36, inlinedAt: !145)
!145 = distinct !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !146)
!146 = distinct !DILocation(line: 59, column: 53, scope: !11)
!147 = !DILocation(line: 178, column: 10, scope: !36, inlinedAt: !145)
!148 = !DILocation(line: 14, column: 20, scope: !39, inlinedAt: !146)
!149 = !DILocation(line: 58, column: 9, scope: !11)
!150 = !{i64 2924}
!151 = !DILocation(line: 61, column: 9, scope: !11)
!152 = !{i64 3163}
!153 = !DILocation(line: 59, column: 69, scope: !11)
!154 = !DILocation(line: 67, column: 23, scope: !11)
!155 = !DILocation(line: 67, column: 15, scope: !11)
!156 = !DILocation(line: 44, column: 37, scope: !11)
!157 = !DILocation(line: 44, column: 27, scope: !11)
!158 = distinct !{!158, !70, !159, !160, !161}
!159 = !DILocation(line: 68, column: 3, scope: !11)
!160 = !{!"llvm.loop.mustprogress"}
!161 = !{!"llvm.loop.unroll.disable"}
