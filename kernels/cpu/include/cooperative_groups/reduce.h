// Reductions over a tile or a coalesced group.
#pragma once

#include "scan.h"

namespace cooperative_groups
{

template <class Value, class Fold>
inline auto reduce(const coalesced_group &group, Value value, Fold fold)
{
    decltype(fold(value, value)) start = value;
    if constexpr (sizeof start <= 8)
        return mf_cpu::reduce(group.mf_lanes, start, fold);
    else
        return group.shfl(inclusive_scan(group, start, fold), group.size() - 1);
}

} // namespace cooperative_groups
