#include "core/data/aliases.h"

#include <search.h>

typedef struct mf_alias_group {
    mf_span addresses; /* comes first, so that a span is a key; it never shrinks */
    mf_chain members;
} group;

static mf_span addresses_of(const mf_datum *datum, mf_span span)
{
    uint64_t base = (uintptr_t)datum->home->memory;
    return (mf_span){base + span.first * datum->element_size,
                     base + span.end * datum->element_size};
}

/* Ranges that overlap count as equal. */
static int by_address(const void *a, const void *b)
{
    const mf_span *x = a;
    const mf_span *y = b;
    return (x->first >= y->end) - (x->end <= y->first);
}

static group *find(mf_context *context, mf_span addresses)
{
    group **found = mf_span_is_empty(addresses)
                        ? NULL
                        : (group **)tfind(&addresses, &context->alias_groups, by_address);
    return found ? *found : NULL;
}

static void join(group *self, mf_datum *datum)
{
    mf_chain_insert(&self->members, &datum->in_group, NULL);
    datum->group = self;
}

/* Widens the group to cover the addresses, and takes in the groups that lie there. */
static void widen(mf_context *context, group *self, mf_span addresses)
{
    mf_span sides[] = {{addresses.first, self->addresses.first},
                       {self->addresses.end, addresses.end}};
    for (size_t side = 0; side < 2; side++) {
        for (group *other; (other = find(context, sides[side]));) {
            tdelete(other, &context->alias_groups, by_address);
            addresses = mf_span_hull(addresses, other->addresses);
            for (mf_link *link; (link = other->members.first);) {
                mf_chain_remove(&other->members, link);
                join(self, MF_MEMBER(link, mf_datum, in_group));
            }
            free(other);
        }
    }
    self->addresses = mf_span_hull(self->addresses, addresses);
}

mf_status mf_aliases_add(mf_context *context, mf_datum *datum)
{
    mf_span addresses = addresses_of(datum, mf_span_of(datum, NULL));
    if (mf_span_is_empty(addresses))
        return MF_OK;
    group *self = find(context, addresses);
    if (self) {
        widen(context, self, addresses);
    } else {
        MF_TRY(MF_NEW(self, 1));
        self->addresses = addresses;
        if (!tsearch(self, &context->alias_groups, by_address)) {
            free(self);
            return mf_fail(MF_OUT_OF_MEMORY, "the host is out of memory");
        }
    }
    join(self, datum);
    return MF_OK;
}

void mf_aliases_remove(mf_context *context, mf_datum *datum)
{
    group *self = datum->group;
    if (!self)
        return;
    datum->group = NULL;
    mf_chain_remove(&self->members, &datum->in_group);
    if (self->members.first)
        return;
    tdelete(self, &context->alias_groups, by_address);
    free(self);
}

mf_datum *mf_next_alias(const mf_datum *datum, const mf_datum *previous)
{
    if (!datum->group)
        return NULL;
    for (mf_link *link = previous ? previous->in_group.next : datum->group->members.first; link;
         link = link->next) {
        mf_datum *other = MF_MEMBER(link, mf_datum, in_group);
        if (other != datum &&
            !mf_span_is_empty(mf_alias_span(other, datum, mf_span_of(datum, NULL))))
            return other;
    }
    return NULL;
}

mf_span mf_alias_span(const mf_datum *to, const mf_datum *from, mf_span span)
{
    mf_span whole = addresses_of(to, mf_span_of(to, NULL));
    mf_span shared = mf_span_intersection(whole, addresses_of(from, span));
    if (mf_span_is_empty(shared))
        return (mf_span){0, 0};
    return (mf_span){(shared.first - whole.first) / to->element_size,
                     (shared.end - whole.first + to->element_size - 1) / to->element_size};
}
