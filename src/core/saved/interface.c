/* Kernel interface 1: what the machine code in saved graphs assumes of the runtime, as
 * docs/saved-graphs.md describes it. Files are kept for good, so a change that fails here must be
 * made another way: in a new field at the end of a struct, with a new MF_SAVED_INTERFACE. */
#include "../../../kernels/cpu/abi.h"
#include "../../../kernels/mover.h"
#include "core/streams/fault.h"
#include "core/streams/heap.h"
#include "core/streams/output.h"

#define PIN(condition) _Static_assert(condition, "saved graphs rely on this")
#define PIN_FIELD(type, field, offset) PIN(offsetof(type, field) == (offset))

PIN(MF_BLOCK_ALIGNMENT % 256 == 0);

PIN_FIELD(mf_fault, site, 0);
PIN_FIELD(mf_fault, index, 8);
PIN_FIELD(mf_fault, extent, 16);
PIN_FIELD(mf_fault, point, 24);
PIN_FIELD(mf_fault, output, 56);
PIN_FIELD(mf_fault, stop, 64);
PIN(MF_FAULT_NO_ENTRY == -2 && MF_FAULT_ASSERTION == -3);

PIN_FIELD(mf_output, tickets, 0);
PIN_FIELD(mf_output, pending, 8);
PIN_FIELD(mf_output, overflowed, 16);
PIN_FIELD(mf_output, lines, 24);
PIN_FIELD(mf_output_line, ticket, 8);
PIN_FIELD(mf_output_line, values, 16);
PIN(sizeof(mf_output_line) == 256 && MF_OUTPUT_LINES == 1024);

PIN_FIELD(mf_move, source, 8);
PIN_FIELD(mf_move, unit_bytes, 16);
PIN_FIELD(mf_move, value_units, 24);
PIN_FIELD(mf_move, total, 32);
PIN_FIELD(mf_move, row_length, 40);
PIN_FIELD(mf_move, extents, 48);
PIN_FIELD(mf_move, target_strides, 72);
PIN_FIELD(mf_move, source_strides, 96);
PIN_FIELD(mf_move, value, 120);
PIN(sizeof(mf_move) == 2168);

PIN_FIELD(mf_cpu_kernel, run, 8);
PIN_FIELD(mf_cpu_kernel, codes, 16);
PIN_FIELD(mf_cpu_kernel, code_count, 24);
PIN_FIELD(mf_cpu_kernel, max_threads, 28);
PIN(sizeof(mf_cpu_kernel) == 32);
PIN_FIELD(mf_cpu_block, grid_size, 8);
PIN_FIELD(mf_cpu_block, size, 20);
PIN_FIELD(mf_cpu_block, index, 32);
PIN_FIELD(mf_cpu_block, first_thread, 44);
PIN_FIELD(mf_cpu_block, interleaved, 56);
PIN_FIELD(mf_cpu_block, barrier, 64);
PIN_FIELD(mf_cpu_block, gather, 72);
PIN_FIELD(mf_cpu_block, pause, 80);
PIN_FIELD(mf_cpu_block, fail, 88);
PIN_FIELD(mf_cpu_votes, values, 8);
PIN(MF_CPU_WARP_SIZE == 32 && MF_CPU_MAX_SHARED_BYTES <= 227 * 1024);
