/* Graphs, built node by node. An mf_dag_node is a CUgraphNode; an mf_subgraph and an mf_capture are
 * CUgraphs. A patch changes the executable alone: the CUgraph keeps what it was built with. */
#include "cuda/arguments.h"
#include "cuda/residency.h"
#include "cuda/table.h"

struct mf_dag {
    CUgraph graph;
    CUgraphExec exec;  /* NULL until instantiated */
    CUcontext context; /* where new and patched nodes run, whatever the stream of the launch */
};

mf_status mf_cuda_dag_create(mf_device *device, mf_dag **out)
{
    mf_dag *dag;
    MF_TRY(MF_NEW(dag, 1));
    dag->context = mf_gpu_of(device)->context;
    mf_status status = MF_DRIVER(device, GraphCreate, &dag->graph, 0);
    if (status == MF_OK)
        *out = dag;
    else
        free(dag);
    return status;
}

void mf_cuda_dag_destroy(mf_device *device, mf_dag *dag)
{
    if (dag->exec)
        MF_DRIVER_QUIETLY(device, GraphExecDestroy, dag->exec);
    MF_DRIVER_QUIETLY(device, GraphDestroy, dag->graph);
    free(dag);
}

mf_status mf_cuda_dag_confine(mf_device *device, mf_dag *dag, mf_green *green)
{
    return mf_context_for(device, green, &dag->context);
}

mf_status mf_cuda_dag_condition(mf_device *device, mf_dag *dag, uint64_t *condition)
{
    CUgraphConditionalHandle handle = 0;
    MF_TRY(
        MF_DRIVER(device, GraphConditionalHandleCreate, &handle, dag->graph, dag->context, 0, 0));
    *condition = handle;
    return MF_OK;
}

/* For the two versions of the driver's struct, whose fields are alike. */
#define KERNEL_NODE(shape, arguments, context)                                                     \
    {                                                                                              \
        .kern = (arguments)->kernel, .ctx = (context), .gridDimX = (shape).grid[0],                \
        .gridDimY = (shape).grid[1], .gridDimZ = (shape).grid[2], .blockDimX = (shape).block[0],   \
        .blockDimY = (shape).block[1], .blockDimZ = (shape).block[2],                              \
        .sharedMemBytes = (shape).shared_bytes, .kernelParams = (arguments)->parameters,           \
        .extra = (arguments)->extra                                                                \
    }

/* Loaded at its first use, and kept for good. */
static mf_status find_spacer(mf_device *device, CUkernel *out)
{
    static const char code[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                               ".visible .entry mf_spacer() { ret; }\n";
    static _Atomic(CUlibrary) library;
    if (!library) {
        CUlibrary loaded = NULL;
        CUlibrary none = NULL;
        MF_TRY(MF_DRIVER(device, LibraryLoadData, &loaded, code, NULL, NULL, 0, NULL, NULL, 0));
        if (!atomic_compare_exchange_strong(&library, &none, loaded))
            MF_DRIVER_QUIETLY(device, LibraryUnload, loaded);
    }
    return MF_DRIVER(device, LibraryGetKernel, out, library, "mf_spacer");
}

static mf_status describe_node(mf_device *device, const mf_node_spec *spec, CUcontext context,
                               mf_arguments *arguments, CUgraphNodeParams *node)
{
    static const mf_launch_shape one_thread = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    memset(node, 0, sizeof *node);
    switch (spec->kind) {
    case MF_NODE_KERNEL:
        mf_arguments_of(&spec->kernel, arguments);
        node->type = CU_GRAPH_NODE_TYPE_KERNEL;
        node->kernel =
            (CUDA_KERNEL_NODE_PARAMS_v3)KERNEL_NODE(spec->kernel.shape, arguments, context);
        break;
    case MF_NODE_HOST:
        node->type = CU_GRAPH_NODE_TYPE_HOST;
        node->host.fn = spec->host_function;
        node->host.userData = spec->host_argument;
        break;
    case MF_NODE_CAPTURE:
        node->type = CU_GRAPH_NODE_TYPE_GRAPH;
        node->graph.graph = (CUgraph)spec->capture;
        break;
    case MF_NODE_EMPTY:
        node->type = CU_GRAPH_NODE_TYPE_EMPTY;
        break;
    case MF_NODE_SPACER:
        MF_TRY(find_spacer(device, &arguments->kernel));
        arguments->parameters = arguments->extra = NULL;
        node->type = CU_GRAPH_NODE_TYPE_KERNEL;
        node->kernel = (CUDA_KERNEL_NODE_PARAMS_v3)KERNEL_NODE(one_thread, arguments, context);
        break;
    case MF_NODE_WHILE:
    case MF_NODE_IF:
        node->type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
        node->conditional.handle = spec->condition;
        node->conditional.type =
            spec->kind == MF_NODE_WHILE ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF;
        node->conditional.size = 1;
        node->conditional.ctx = context;
        break;
    }
    return MF_OK;
}

static mf_status set_attributes(mf_device *device, CUgraphNode node, const mf_launch_shape *shape)
{
    CUlaunchAttribute attributes[MF_LAUNCH_ATTRIBUTES];
    unsigned count = mf_launch_config_of(shape, attributes).numAttrs;
    for (unsigned i = 0; i < count; i++)
        MF_TRY(MF_DRIVER(device, GraphKernelNodeSetAttribute, node, attributes[i].id,
                         &attributes[i].value));
    return MF_OK;
}

mf_status mf_cuda_dag_add(mf_device *device, mf_dag *dag, mf_subgraph *body,
                          const mf_node_spec *spec, mf_dag_node *const *after, size_t after_count,
                          bool overlapped, mf_dag_node **out, mf_subgraph **inside)
{
    static const CUgraphEdgeData programmatic = {.from_port =
                                                     CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                                 .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    const CUgraphEdgeData *edges = overlapped && after_count == 1 ? &programmatic : NULL;
    CUgraphNodeParams node;
    mf_arguments arguments;
    MF_TRY(describe_node(device, spec, dag->context, &arguments, &node));
    MF_TRY(MF_DRIVER(device, GraphAddNode, (CUgraphNode *)out, body ? (CUgraph)body : dag->graph,
                     after_count ? (const CUgraphNode *)after : NULL, edges, after_count, &node));
    if (spec->kind == MF_NODE_KERNEL)
        MF_TRY(set_attributes(device, (CUgraphNode)*out, &spec->kernel.shape));
    if (node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
        *inside = (mf_subgraph *)node.conditional.phGraph_out[0];
    if (spec->kind == MF_NODE_WHILE)
        mf_has_device_loops = true;
    return MF_OK;
}

mf_status mf_cuda_dag_instantiate(mf_device *device, mf_dag *dag)
{
    CUgraphExec exec = NULL;
    MF_TRY(MF_DRIVER(device, GraphInstantiateWithFlags, &exec, dag->graph, 0));
    dag->exec = exec;
    return MF_OK;
}

static mf_status patch(mf_device *device, const mf_dag *dag, CUgraphNode node,
                       const mf_node_spec *spec)
{
    if (spec->kind == MF_NODE_KERNEL) {
        mf_arguments arguments;
        mf_arguments_of(&spec->kernel, &arguments);
        CUDA_KERNEL_NODE_PARAMS_v2 kernel =
            KERNEL_NODE(spec->kernel.shape, &arguments, dag->context);
        return MF_DRIVER_DIRECT(device, true, GraphExecKernelNodeSetParams, dag->exec, node,
                                &kernel);
    }
    if (spec->kind == MF_NODE_HOST) {
        CUDA_HOST_NODE_PARAMS_v1 host = {spec->host_function, spec->host_argument};
        return MF_DRIVER(device, GraphExecHostNodeSetParams, dag->exec, node, &host);
    }
    return MF_DRIVER(device, GraphExecChildGraphNodeSetParams, dag->exec, node,
                     (CUgraph)spec->capture);
}

/* The driver refuses an update with several different codes, so any failure asks for a rebuild. A
 * real error is then reported by that. */
mf_status mf_cuda_dag_patch(mf_device *device, mf_dag *dag, mf_dag_node *node,
                            const mf_node_spec *spec)
{
    mf_status status = patch(device, dag, (CUgraphNode)node, spec);
    return status == MF_OK || status == MF_DEVICE_LOST ? status : MF_UNSUPPORTED;
}

mf_status mf_cuda_dag_launch(mf_device *device, mf_dag *dag, mf_stream *stream)
{
    return MF_DRIVER_DIRECT(device, mf_knows_context(stream), GraphLaunch, dag->exec,
                            (CUstream)stream);
}

void mf_cuda_dag_handles(mf_dag *dag, void **graph, void **exec)
{
    *graph = dag->graph;
    *exec = dag->exec;
}
