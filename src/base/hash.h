/* A fast 64-bit hash. It is not collision-proof: whoever finds a match compares the contents. */
#ifndef MF_BASE_HASH_H
#define MF_BASE_HASH_H

#include <stdint.h>
#include <string.h>

static inline uint64_t mf_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ (hash >> 29);
}

static inline uint64_t mf_hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t word;
    hash = mf_hash_word(hash, size);
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mf_hash_word(hash, word);
    }
    if (size == 0)
        return hash;
    word = 0;
    memcpy(&word, at, size);
    return mf_hash_word(hash, word);
}

#endif
