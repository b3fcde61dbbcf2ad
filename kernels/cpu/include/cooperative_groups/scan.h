// Prefix sums over a tile or a coalesced group.
#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups
{

template <class Value, class Fold = plus<Value>>
inline Value inclusive_scan(const coalesced_group &group, Value value, Fold fold = {})
{
    for (unsigned distance = 1; distance < group.size(); distance *= 2) {
        Value earlier = group.shfl_up(value, distance);
        if (group.thread_rank() >= distance)
            value = fold(earlier, value);
    }
    return value;
}

template <class Value, class Fold = plus<Value>>
inline Value exclusive_scan(const coalesced_group &group, Value value, Fold fold = {})
{
    Value earlier = group.shfl_up(inclusive_scan(group, value, fold), 1);
    return group.thread_rank() ? earlier : Value{};
}

} // namespace cooperative_groups
