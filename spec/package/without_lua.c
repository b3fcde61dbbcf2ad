/* A client of the installed library that has no Lua in it. It is valid as C and as C++. */
#include <stdio.h>
#include <string.h>

#include <moonflow.h>

int main(void)
{
    mf_shape scalar;
    memset(&scalar, 0, sizeof scalar);
    scalar.type = MF_F64;

    mf_context *context = NULL;
    mf_data *data = NULL;
    double written = 42;
    double read = 0;
    if (mf_context_create(NULL, &context) || mf_data_create(context, &scalar, &data) ||
        mf_data_fill(mf_root(context), data, &written) || mf_data_get(data, &read))
        fprintf(stderr, "%s\n", mf_last_error());
    mf_data_release(data);
    mf_context_release(context);
    return read == written && strcmp(mf_version(), MF_VERSION) == 0 ? 0 : 1;
}
