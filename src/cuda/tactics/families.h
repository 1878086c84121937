// Each function adds the candidates of one family that suit a step, if any do.
#pragma once

#include "cuda/tactic.h"

namespace ingot::cuda {

void add_map(const Problem& problem, Candidates& candidates);
void add_control(const Problem& problem, Candidates& candidates);
void add_reduce(const Problem& problem, Candidates& candidates);
void add_ordered(const Problem& problem, Candidates& candidates);
void add_rows(const Problem& problem, Candidates& candidates);
void add_channelwise(const Problem& problem, Candidates& candidates);
void add_hopper_product(const Problem& problem, Candidates& candidates);
void add_quantized_product(const Problem& problem, Candidates& candidates);
void add_cublas(const Problem& problem, Candidates& candidates);
void add_cudnn(const Problem& problem, Candidates& candidates);
void add_tiled_product(const Problem& problem, bool last_resort, Candidates& candidates);
void add_attention(const Problem& problem, Candidates& candidates);
void add_recurrent(const Problem& problem, Candidates& candidates);

bool suits_hopper_product(const Problem& problem);
bool suits_quantized_product(const Problem& problem);

/// The deepest head and the widest recurrent layer whose state fits in shared memory.
constexpr std::int64_t kMostAttentionDepth = 256;
constexpr std::int64_t kMostHiddenUnits = 3072;

/// Where a library leaves its raw result, after `scratch_bytes` of workspace of its own: in the
/// step's output if that is all there is to do. Otherwise this gives the tactic a kernel that
/// finishes the step from there.
plan::Operand finish_after_library(const Problem& problem, std::int64_t scratch_bytes,
                                   Tactic& tactic);

}  // namespace ingot::cuda
