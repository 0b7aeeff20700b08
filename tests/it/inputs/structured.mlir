func.func @collatz(%start: i32) -> (i32, i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c3 = arith.constant 3 : i32
  %r:2 = scf.while (%n = %start, %steps = %c0) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi sgt, %n, %c1 : i32
    scf.condition(%more) %n, %steps : i32, i32
  } do {
  ^bb0(%n: i32, %steps: i32):
    %odd = arith.trunci %n : i32 to i1
    %next = scf.if %odd -> (i32) {
      %thrice = arith.muli %n, %c3 : i32
      %up = arith.addi %thrice, %c1 overflow<nsw> : i32
      scf.yield %up : i32
    } else {
      %half = arith.divsi %n, %c2 : i32
      scf.yield %half : i32
    }
    %counted = arith.addi %steps, %c1 : i32
    scf.yield %next, %counted : i32, i32
  }
  %third = arith.ceildivsi %r#1, %c3 : i32
  %index = arith.index_cast %third : i32 to index
  %class = scf.index_switch %index -> i32
  case 3 {
    scf.yield %c1 : i32
  }
  default {
    scf.yield %third : i32
  }
  return %r#1, %class : i32, i32
}
