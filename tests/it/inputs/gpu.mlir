#here = loc("reverse.py":12:5)
module attributes {gpu.container_module} {
  gpu.module @kernels [#nvvm.target<chip = "sm_90">] {
    gpu.func @reverse(%data: memref<?x64xf32>, %rows: index)
        workgroup(%tile: memref<64xf32, #gpu.address_space<workgroup>>)
        kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c63 = arith.constant 63 : index
      %zero = arith.constant 0.0 : f32
      %t = gpu.thread_id x
      %mirror = arith.subi %c63, %t : index
      %sum = scf.for %row = %c0 to %rows step %c1 iter_args(%acc = %zero) -> (f32) {
        %own = memref.load %data[%row, %t] : memref<?x64xf32>
        memref.store %own, %tile[%t] : memref<64xf32, #gpu.address_space<workgroup>> loc(#here)
        gpu.barrier
        %other = memref.load %tile[%mirror] : memref<64xf32, #gpu.address_space<workgroup>>
        gpu.barrier
        %next = arith.addf %acc, %other : f32
        scf.yield %next : f32
      }
      %first = arith.cmpi eq, %t, %c0 : index
      scf.if %first {
        memref.store %sum, %data[%c0, %t] : memref<?x64xf32>
      }
      gpu.return
    }
  }
  func.func @main() {
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c64 = arith.constant 64 : index
    %data = gpu.alloc (%c3) : memref<?x64xf32>
    gpu.launch_func @kernels::@reverse
        blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%data : memref<?x64xf32>, %c3 : index)
    return
  }
}
