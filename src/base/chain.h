/* Doubly linked lists whose links lie inside their members. A zeroed chain is empty. */
#ifndef MF_BASE_CHAIN_H
#define MF_BASE_CHAIN_H

#include <stddef.h>

typedef struct mf_link {
    struct mf_link *previous;
    struct mf_link *next;
} mf_link;

typedef struct mf_chain {
    mf_link *first;
    mf_link *last;
    size_t count;
} mf_chain;

#define MF_MEMBER(link, type, field) ((type *)(void *)((char *)(link)-offsetof(type, field)))

/* Puts `link` before `next`, or last if that is NULL. */
static inline void mf_chain_insert(mf_chain *chain, mf_link *link, mf_link *next)
{
    link->next = next;
    link->previous = next ? next->previous : chain->last;
    *(link->previous ? &link->previous->next : &chain->first) = link;
    *(next ? &next->previous : &chain->last) = link;
    chain->count++;
}

static inline void mf_chain_remove(mf_chain *chain, mf_link *link)
{
    *(link->previous ? &link->previous->next : &chain->first) = link->next;
    *(link->next ? &link->next->previous : &chain->last) = link->previous;
    chain->count--;
}

static inline void mf_chain_move_last(mf_chain *chain, mf_link *link)
{
    mf_chain_remove(chain, link);
    mf_chain_insert(chain, link, NULL);
}

#endif
