/* Stream capture, for the work of libraries. An mf_capture is a CUgraph. */
#include "cuda/table.h"

mf_status mf_cuda_capture_begin(mf_device *device, mf_stream *stream)
{
    return MF_DRIVER(device, StreamBeginCapture, (CUstream)stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

static mf_status inspect_graph(mf_device *device, CUgraph graph, size_t *count, bool *fits_loop);

/* A loop can copy only device and page-locked memory, which is what the driver knows by address. */
static bool device_reaches(mf_device *device, CUmemorytype type, const void *host,
                           CUdeviceptr address)
{
    unsigned known;
    if (type == CU_MEMORYTYPE_HOST)
        address = (uintptr_t)host;
    return type != CU_MEMORYTYPE_ARRAY &&
           MF_DRIVER_RESULT(device, PointerGetAttribute, &known, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                            address) == CUDA_SUCCESS;
}

static mf_status inspect_copy(mf_device *device, CUgraphNode node, bool *fits_loop)
{
    CUDA_MEMCPY3D_v2 copy = {0};
    MF_TRY(MF_DRIVER(device, GraphMemcpyNodeGetParams, node, &copy));
    if (!device_reaches(device, copy.srcMemoryType, copy.srcHost, copy.srcDevice) ||
        !device_reaches(device, copy.dstMemoryType, copy.dstHost, copy.dstDevice))
        *fits_loop = false;
    return MF_OK;
}

static mf_status inspect_node(mf_device *device, CUgraphNode node, bool *fits_loop)
{
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUgraph child = NULL;
    size_t count;
    MF_TRY(MF_DRIVER(device, GraphNodeGetType, node, &type));
    switch (type) {
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return inspect_copy(device, node, fits_loop);
    case CU_GRAPH_NODE_TYPE_KERNEL:
    case CU_GRAPH_NODE_TYPE_MEMSET:
    case CU_GRAPH_NODE_TYPE_EMPTY:
        return MF_OK;
    case CU_GRAPH_NODE_TYPE_GRAPH:
        MF_TRY(MF_DRIVER(device, GraphChildGraphNodeGetGraph, node, &child));
        return inspect_graph(device, child, &count, fits_loop);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        return mf_fail(MF_UNSUPPORTED, "a library task in a scope allocated memory on its stream, "
                                       "which a graph cannot embed; give it scratch memory");
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        return mf_fail(MF_UNSUPPORTED, "a library task in a scope made a conditional node, "
                                       "which a graph cannot embed");
    default:
        *fits_loop = false;
        return MF_OK;
    }
}

static mf_status inspect_graph(mf_device *device, CUgraph graph, size_t *count, bool *fits_loop)
{
    CUgraphNode *nodes;
    *count = 0;
    MF_TRY(MF_DRIVER(device, GraphGetNodes, graph, NULL, count));
    if (*count == 0)
        return MF_OK;
    MF_TRY(MF_NEW(nodes, *count));
    mf_status status = MF_DRIVER(device, GraphGetNodes, graph, nodes, count);
    for (size_t i = 0; status == MF_OK && i < *count; i++)
        status = inspect_node(device, nodes[i], fits_loop);
    free((void *)nodes);
    return status;
}

mf_status mf_cuda_capture_end(mf_device *device, mf_stream *stream, mf_capture **out,
                              size_t *node_count, bool *fits_loop)
{
    CUgraph graph = NULL;
    MF_TRY(MF_DRIVER(device, StreamEndCapture, (CUstream)stream, &graph));
    *fits_loop = true;
    mf_status status = inspect_graph(device, graph, node_count, fits_loop);
    if (status == MF_OK)
        *out = (mf_capture *)graph;
    else
        MF_DRIVER_QUIETLY(device, GraphDestroy, graph);
    return status;
}

void mf_cuda_capture_destroy(mf_device *device, mf_capture *capture)
{
    MF_DRIVER_QUIETLY(device, GraphDestroy, (CUgraph)capture);
}
