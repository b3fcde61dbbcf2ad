/* Recording tasks for ctx:dot and MOONFLOW_DOT, and writing the trace files. Unless it says
 * otherwise, everything here needs the context's lock and defers its failures. */
#ifndef MF_CORE_EXECUTE_TRACE_H
#define MF_CORE_EXECUTE_TRACE_H

#include "core/tasks/list.h"

mf_status mf_trace_open(mf_context *context, bool wanted);

/* Writes the files that the environment names. The devices are idle. */
mf_status mf_trace_close(mf_context *context);

void mf_trace_list(mf_context *context, const mf_list *list);
void mf_trace_request(mf_context *context, const mf_task_request *request);

/* Graphviz text of a sealed list as it runs when repeated. It needs no lock. */
mf_status mf_draw_list(const mf_list *list, bool optimize, char **out);

#endif
