// A group's copy, which here is done at once by its first thread.
#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups
{

template <class Group, class Value>
inline void memcpy_async(const Group &group, Value *target, const Value *source, size_t bytes)
{
    if (group.thread_rank() == 0)
        memcpy(target, source, bytes);
}

template <class Group, class Value>
inline void memcpy_async(const Group &group, Value *target, size_t room, const Value *source,
                         size_t count)
{
    memcpy_async(group, target, source, min(room, count) * sizeof(Value));
}

template <class Group>
inline void wait(const Group &group)
{
    group.sync();
}

template <unsigned Stages, class Group>
inline void wait_prior(const Group &group)
{
    group.sync();
}

} // namespace cooperative_groups
