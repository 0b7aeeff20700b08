; Atomics of a counter and a flag. counter.ptx is what LLVM 22 makes of them:
;   llc -mcpu=sm_90 -mattr=+ptx87 counter.ll
target triple = "nvptx64-nvidia-cuda"

define i32 @take_ticket(ptr %counter) {
  %ticket = atomicrmw add ptr %counter, i32 1 acquire
  ret i32 %ticket
}

define void @publish(ptr %flag) {
  store atomic i32 1, ptr %flag syncscope("device") release, align 4
  ret void
}

define i32 @try_lock(ptr %lock) {
  %pair = cmpxchg ptr %lock, i32 0, i32 1 syncscope("device") seq_cst seq_cst
  %old = extractvalue { i32, i1 } %pair, 0
  ret i32 %old
}

define i32 @invert(ptr %bits, i32 %mask) {
  %old = atomicrmw nand ptr %bits, i32 %mask syncscope("device") release
  ret i32 %old
}
