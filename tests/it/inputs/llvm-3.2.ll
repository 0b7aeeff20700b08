; ModuleID = 'shift'
target triple = "x86_64-unknown-linux-gnu"
%struct.dim3 = type { i32, i32, i32 }
@threadIdx = external global %struct.dim3
@tile = internal global [64 x i32] zeroinitializer, section "__shared__", align 16

define void @_Z5shiftPii(i32* %out, i32 %n) nounwind uwtable noinline {
  %1 = load i32* getelementptr inbounds (%struct.dim3* @threadIdx, i32 0, i32 0), align 4
  %2 = icmp slt i32 %1, %n
  br i1 %2, label %3, label %6

; <label>:3                                       ; preds = %0
  %4 = getelementptr inbounds [64 x i32]* @tile, i32 0, i32 %1
  %5 = load i32* %4, align 4, !dbg !3
  store i32 %5, i32* %out, align 4, !dbg !3
  br label %6

; <label>:6                                       ; preds = %3, %0
  call void @__syncthreads()
  ret void
}

define i32 @main() {
  %1 = alloca i8*, align 8
  %2 = call i32 @cudaMalloc(i8** %1, i64 256)
  %3 = load i8** %1, align 8
  %4 = call i32 @cudaMemset(i8* %3, i32 0, i64 256)
  %5 = bitcast i8* %3 to i32*
  call void (i64, i32, i64, i32, ...)* @__set_CUDAConfig(i64 4294967298, i32 1, i64 4294967360, i32 1)
  call void @_Z5shiftPii(i32* %5, i32 50)
  ret i32 0
}

declare void @__syncthreads()
declare i32 @cudaMalloc(i8**, i64) section "__device__"
declare i32 @cudaMemset(i8*, i32, i64)
declare void @__set_CUDAConfig(i64, i32, i64, i32, ...)

!0 = metadata !{i32 786473, metadata !"shift.cpp", metadata !".", null} ; [ DW_TAG_file_type ]
!1 = metadata !{i32 786478, i32 0, metadata !0, metadata !"shift", metadata !"shift", metadata !"_Z5shiftPii", metadata !0, i32 3}
!2 = metadata !{i32 786443, metadata !1, i32 4, i32 0, metadata !0, i32 0} ; [ DW_TAG_lexical_block ]
!3 = metadata !{i32 5, i32 0, metadata !2, null}
