/* The entries of the CPU back end's table, which core/device/backend.h describes. */
#ifndef MF_CPU_CPU_H
#define MF_CPU_CPU_H

#include "cpu/task.h"

/* memory.c */
mf_status mf_cpu_allocate(mf_device *device, mf_memory_kind kind, uint64_t bytes, void **out);
void mf_cpu_deallocate(mf_device *device, mf_memory_kind kind, void *memory);

/* stream.c */
mf_status mf_cpu_stream_create(mf_device *device, mf_green *green, mf_stream **out);
void mf_cpu_stream_destroy(mf_device *device, mf_stream *stream);
mf_status mf_cpu_stream_owner(void *handle, unsigned *ordinal);
mf_status mf_cpu_stream_synchronize(mf_device *device, mf_stream *stream);
mf_status mf_cpu_event_create(mf_device *device, mf_event_kind kind, mf_event **out);
void mf_cpu_event_destroy(mf_device *device, mf_event *event);
mf_status mf_cpu_event_record(mf_device *device, mf_event *event, mf_stream *stream);
mf_status mf_cpu_event_query(mf_device *device, mf_event *event, bool *done);
mf_status mf_cpu_event_synchronize(mf_device *device, mf_event *event);
mf_status mf_cpu_event_sleep(mf_device *device, mf_event *event);
mf_status mf_cpu_event_elapsed(mf_device *device, mf_event *from, mf_event *to, double *seconds);
mf_status mf_cpu_stream_wait(mf_device *device, mf_stream *stream, mf_event *event);
mf_status mf_cpu_copy(mf_device *device, mf_stream *stream, void *target, const void *source,
                      uint64_t bytes);
mf_status mf_cpu_launch(mf_device *device, mf_stream *stream, const mf_kernel_call *call);
mf_status mf_cpu_call_host(mf_device *device, mf_stream *stream, void (*function)(void *),
                           void *argument);

/* For graphs: takes over a task with two edges and puts it on the stream, after *latest, which it
 * then replaces. */
void mf_cpu_stream_append(mf_stream *stream, mf_cpu_task *task, mf_cpu_task **latest);

/* graph.c */
mf_status mf_cpu_dag_create(mf_device *device, mf_dag **out);
void mf_cpu_dag_destroy(mf_device *device, mf_dag *dag);
mf_status mf_cpu_dag_condition(mf_device *device, mf_dag *dag, uint64_t *condition);
mf_status mf_cpu_dag_add(mf_device *device, mf_dag *dag, mf_subgraph *body,
                         const mf_node_spec *spec, mf_dag_node *const *after, size_t after_count,
                         bool overlapped, mf_dag_node **out, mf_subgraph **inside);
mf_status mf_cpu_dag_instantiate(mf_device *device, mf_dag *dag);
mf_status mf_cpu_dag_patch(mf_device *device, mf_dag *dag, mf_dag_node *node,
                           const mf_node_spec *spec);
mf_status mf_cpu_dag_launch(mf_device *device, mf_dag *dag, mf_stream *stream);

/* compile.c */
mf_status mf_cpu_identify(mf_device *device, mf_text *out);
mf_status mf_cpu_list_kernels(mf_device *device, const mf_source *source, mf_text *out);
mf_status mf_cpu_compile(mf_device *device, const mf_source *source, mf_text *out);

/* image.c */
mf_status mf_cpu_load(mf_device *device, const void *binary, size_t size, mf_image **out);
void mf_cpu_unload(mf_device *device, mf_image *image);
const mf_symbols *mf_cpu_symbols(const mf_image *image);
mf_status mf_cpu_image_function(mf_device *device, mf_image *image, size_t index, mf_function *out,
                                const uint64_t **codes, size_t *code_count);
mf_status mf_cpu_extract(mf_device *device, const mf_text *binary, bool foreign, mf_code *out);
mf_status mf_cpu_load_saved(mf_device *device, const mf_code *code, mf_image **out);
mf_status mf_cpu_function_named(mf_device *device, mf_image *image, const char *name,
                                const mf_parameter *parameters, size_t count, mf_function *out);

/* For streams and graphs: refuses a shape that the function cannot run. */
mf_status mf_cpu_check_call(const mf_kernel_call *call);

#endif
