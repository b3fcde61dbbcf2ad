/* What saving and loading need of a launchable graph. */
#ifndef MF_CORE_API_GRAPH_H
#define MF_CORE_API_GRAPH_H

#include "core/tasks/list.h"

/* Prepares the list, and takes it over even on failure. */
mf_status mf_graph_of_list(mf_context *context, mf_list *list, mf_graph **out);

/* The graph's list, retained. */
mf_status mf_graph_list(mf_graph *graph, mf_list **out);

/* Adds to what mf_graph_data finds, before the graph is shared. Copies the name. */
mf_status mf_graph_add_data(mf_graph *graph, const char *name, mf_data *data);

#endif
