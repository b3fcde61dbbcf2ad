/* A host that initialises MPI, runs a script, and then goes on using MPI itself. */
#include <lauxlib.h>
#include <lualib.h>
#include <mpi.h>
#include <stdio.h>

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    int failures = luaL_dofile(L, words[1]);
    if (failures)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    printf("the host has finalized MPI after %d failures\n", failures);
    return 0;
}
