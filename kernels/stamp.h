/* What the runtime and the kernel that times a graph's nodes (stamp.cuh) must agree on. This is
 * both C and C++, and includes nothing. Times are the device's, in nanoseconds. */
#ifndef MF_STAMP_H
#define MF_STAMP_H

typedef unsigned long long mf_stamp_word;

/* One launch's record is this header, an mf_node_total for each node, and an mf_logged_call for
 * each of the first calls. */
typedef struct mf_stamp_header {
    mf_stamp_word origin; /* of the launch */
    mf_stamp_word start;  /* of the node that is running */
    mf_stamp_word logged;
} mf_stamp_header;

typedef struct mf_node_total {
    mf_stamp_word calls;
    mf_stamp_word time;
} mf_node_total;

typedef struct mf_logged_call {
    mf_stamp_word node;
    mf_stamp_word start; /* from the origin */
    mf_stamp_word end;
} mf_logged_call;

enum {
    MF_STAMP_FIRST, /* clears the record */
    MF_STAMP_RESUME,
    MF_STAMP_NODE /* ends the time of `node` */
};

/* The kernel's arguments. Every stamp starts the time of the node after it. */
typedef struct mf_stamp {
    mf_stamp_word record; /* an address */
    mf_stamp_word gate;   /* the node's MF_WORD_GATE; a call that did nothing is not counted */
    mf_stamp_word kind;
    mf_stamp_word node;
    mf_stamp_word node_count;
    mf_stamp_word log_capacity;
    mf_stamp_word host_clock; /* for the CPU: the address of mf_nanoseconds */
} mf_stamp;

#endif
