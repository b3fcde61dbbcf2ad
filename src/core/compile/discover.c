/* The compile that reports the kernels' signatures needs their names beforehand, and only the
 * compiler knows those for sure. If the source scan has found them, one compile is enough.
 * Otherwise an extra compile lists them first. */
#include "core/compile/discover.h"

#include "core/device/abi.h"

mf_status mf_unit_load(mf_program *program, const char *const *kernels, mf_device *device,
                       mf_unit **out)
{
    mf_unit *unit;
    mf_image *image;
    MF_TRY(mf_unit_create(program, kernels, &unit));
    mf_status status = mf_unit_image(unit, device, &image);
    if (status == MF_OK)
        *out = unit;
    else
        mf_release(unit);
    return status;
}

static mf_status read_names(char *symbols, mf_strings *names)
{
    mf_status status = MF_OK;
    while (status == MF_OK && symbols && *symbols) {
        mf_text name = {0};
        bool plain = mf_name_of_symbol(strsep(&symbols, "\n"), &name);
        status = mf_text_status(&name);
        if (status == MF_OK && plain && name.count)
            status = mf_strings_add(names, name.items);
        mf_text_free(&name);
    }
    return status;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static mf_status drop_overloads(mf_strings *names, mf_strings *out)
{
    if (names->count)
        qsort((void *)names->items, names->count, sizeof(char *), compare_names);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if ((i == 0 || strcmp(name, names->items[i - 1]) != 0) &&
            (i + 1 == names->count || strcmp(name, names->items[i + 1]) != 0))
            MF_TRY(mf_strings_add(out, name));
    }
    return MF_OK;
}

static mf_status list_names(const mf_program *program, mf_device *device, mf_strings *out)
{
    mf_text symbols = {0};
    mf_strings names = {0};
    mf_status status = mf_list_symbols(program, device, &symbols);
    if (status == MF_OK)
        status = read_names(symbols.items, &names);
    if (status == MF_OK)
        status = drop_overloads(&names, out);
    mf_text_free(&symbols);
    mf_strings_free(&names);
    return status;
}

mf_status mf_discover(mf_program *program, const mf_source_scan *scan, mf_device *device,
                      mf_unit **out)
{
    mf_status status;
    if (scan->lists_all) {
        status = mf_unit_load(program, mf_strings_list(&scan->kernels), device, out);
        if (status != MF_COMPILE_ERROR)
            return status;
    }
    mf_strings names = {0};
    status = list_names(program, device, &names);
    if (status == MF_OK)
        status = mf_unit_load(program, mf_strings_list(&names), device, out);
    mf_strings_free(&names);
    return status;
}
