//! The order and extent of blocks.

use crate::program::{Block, BlockId, Function, Stop, Terminator};
use crate::read::order::reverse_postorder;

/// Skips empty blocks, joins straight runs, drops what is unreachable and numbers the rest in reverse postorder.
pub fn order_blocks(function: &mut Function) {
    let blocks = &mut function.blocks;
    let forwards = |block: &Block| match block.terminator {
        Terminator::Jump(next) if block.instructions.is_empty() => Some(next),
        _ => None,
    };
    // The bound ends the walk round an empty endless loop.
    let resolve = |start| {
        std::iter::successors(Some(start), |at: &BlockId| forwards(&blocks[at.index()])).take(16).last()
    };
    let targets: Vec<_> = (0..blocks.len() as u32).filter_map(|index| resolve(BlockId(index))).collect();
    blocks.iter_mut().for_each(|block| block.terminator.map_successors(|next| targets[next.index()]));

    let order = reverse_postorder(blocks.len(), |index| successors(&blocks[index]));
    let mut predecessors = vec![0; blocks.len()];
    predecessors[0] = 1;
    order.iter().flat_map(|&index| successors(&blocks[index])).for_each(|next| predecessors[next] += 1);

    let mut old: Vec<_> = std::mem::take(blocks).into_iter().map(Some).collect();
    let mut numbers = vec![BlockId(0); old.len()];
    for index in order {
        let Some(mut block) = old[index].take() else { continue };
        while let Terminator::Jump(next) = block.terminator
            && let Some(follower) = old[next.index()].take_if(|_| predecessors[next.index()] == 1)
        {
            block.instructions.extend(follower.instructions);
            (block.terminator, block.site) = (follower.terminator, follower.site);
        }
        numbers[index] = BlockId(blocks.len() as u32);
        blocks.push(block);
    }
    blocks.iter_mut().for_each(|block| block.terminator.map_successors(|next| numbers[next.index()]));
}

/// The indices of the blocks that can follow one.
pub fn successors(block: &Block) -> impl Iterator<Item = usize> + use<> {
    block.terminator.successors().into_iter().map(BlockId::index)
}

/// A terminator for code that is not understood.
pub fn refusal(reason: String) -> Terminator {
    Terminator::Stop(Stop::Unsupported(reason.into()))
}
