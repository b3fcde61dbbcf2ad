/* The code of saved graphs. A cubin has the target "sm_90", say, and runs on that architecture
 * alone. PTX has "compute_90", and runs on later ones too. For a user's cubin or fatbin the target
 * is "any", and the driver decides. */
#include "base/elf.h"
#include "cuda/table.h"

#define PTX_TARGET "\n.target sm_"

mf_status mf_cuda_extract(mf_device *device, const mf_text *binary, bool foreign, mf_code *out)
{
    size_t start = foreign ? 0 : mf_min(strlen(binary->items) + 1, binary->count);
    const char *code = binary->items + start;
    size_t size = binary->count - start;
    const char *target = mf_is_elf(code, size) ? NULL : strstr(code, PTX_TARGET);
    if (target)
        mf_text_format(&out->target, "compute_%lu", strtoul(target + strlen(PTX_TARGET), NULL, 10));
    else if (foreign)
        mf_text_put(&out->target, "any");
    else
        mf_text_format(&out->target, "sm_%u", device->info.capability);
    mf_text_append(&out->bytes, code, size);
    MF_TRY(mf_text_status(&out->target));
    return mf_text_status(&out->bytes);
}

/* The number after the prefix, or one that no GPU has. */
static unsigned long architecture_after(const char *prefix, const char *target)
{
    bool matches = strncmp(target, prefix, strlen(prefix)) == 0;
    return matches ? strtoul(target + strlen(prefix), NULL, 10) : UINT32_MAX;
}

mf_status mf_cuda_load_saved(mf_device *device, const mf_code *code, mf_image **out)
{
    const char *target = mf_text_string(&code->target);
    unsigned capability = device->info.capability;
    if (strcmp(target, "any") != 0 && architecture_after("sm_", target) != capability &&
        architecture_after("compute_", target) > capability)
        return mf_fail(MF_UNSUPPORTED, "%s (compute capability %u.%u) cannot run code for %s",
                       device->info.model, capability / 10, capability % 10, target);
    return mf_cuda_load_foreign(device, mf_text_string(&code->bytes), code->bytes.count, out);
}
