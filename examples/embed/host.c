/* A host that lends its particles to a Lua script. The script records a graph once; the host
 * launches it every frame, between its own work on its own stream, and never waits. A script that
 * fails to load leaves the one before it running.
 *
 * In a checkout, `make embed` runs it. From an installed copy of this folder:
 *
 *     cc *.c $(pkg-config --cflags --libs moonflow luajit) -lm -o /tmp/embed && /tmp/embed . */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <moonflow.h>

#include "engine.h"

enum {
    PARTICLES = 4096,
    FRAMES_PER_SCRIPT = 100
};

typedef struct particle {
    double x, y, vx, vy;
} particle;

typedef struct script {
    lua_State *state; /* owned; a fresh one per load, so that a failure leaves nothing behind */
    mf_graph *step;   /* owned */
} script;

typedef struct host {
    engine engine;
    mf_context *context;
    mf_data *particles; /* wraps the engine's buffer */
    mf_data *dt;
    script script;
} host;

/* The scripts in their order, and the acceleration that must be in force after each load. */
static const struct stage {
    const char *file;
    double ax, ay;
} stages[] = {{"gravity.lua", 0, -9.81}, {"broken.lua", 0, -9.81}, {"wind.lua", 3, -9.81}};

static void check(mf_status status)
{
    if (status != MF_OK) {
        fprintf(stderr, "embed: %s: %s\n", mf_status_name(status), mf_last_error());
        exit(EXIT_FAILURE);
    }
}

static void script_close(script *self)
{
    mf_graph_release(self->step);
    if (self->state)
        lua_close(self->state);
}

typedef struct load {
    const host *host;
    const char *folder;
    const char *file;
    script script;
} load;

/* Under lua_cpcall, since every call here may raise. */
static int run_script(lua_State *state)
{
    load *job = lua_touserdata(state, 1);
    luaL_openlibs(state);
    if (luaL_loadfile(state, lua_pushfstring(state, "%s/%s", job->folder, job->file)) != 0)
        return lua_error(state);
    mf_lua_push_context(state, job->host->context);
    mf_lua_push_data(state, job->host->particles);
    mf_lua_push_data(state, job->host->dt);
    lua_call(state, 3, 1);
    job->script.step = mf_graph_retain(mf_lua_check_graph(state, -1));
    return 0;
}

static void reload(host *self, const char *folder, const char *file)
{
    load job = {self, folder, file, {.state = luaL_newstate()}};
    if (job.script.state && lua_cpcall(job.script.state, run_script, &job) == 0) {
        printf("loaded %s\n", file);
        script_close(&self->script);
        self->script = job.script;
        return;
    }
    const char *cause = job.script.state ? lua_tostring(job.script.state, -1) : "out of memory";
    printf("could not load %s, carrying on: %s\n", file, cause ? cause : "no message");
    script_close(&job.script);
}

static void frame(host *self, double dt)
{
    mf_scope *root = mf_root(self->context);
    void *stream = self->engine.stream;
    if (stream)
        check(mf_data_acquire_stream(self->particles, stream));
    check(mf_data_fill(root, self->dt, &dt));
    if (self->script.step)
        check(mf_graph_launch(root, self->script.step, NULL));
    if (stream)
        check(mf_data_release_stream(self->particles, stream));
    engine_draw(&self->engine);
}

static void host_open(host *self, const particle *initial)
{
    *self = (host){0};
    check(mf_context_create(NULL, &self->context));
    const char *device = mf_context_device(self->context);
    int gpu = strncmp(device, "cuda:", 5) == 0 ? (int)strtol(device + 5, NULL, 10) : -1;
    engine_open(&self->engine, gpu, initial, PARTICLES * sizeof *initial);

    mf_shape table = {.type = MF_F64, .rank = 2, .extents = {PARTICLES, 4}};
    mf_shape scalar = {.type = MF_F64};
    double zero = 0;
    check(mf_data_wrap(self->context, &table, self->engine.buffer, mf_current_place(self->context),
                       NULL, &self->particles));
    check(mf_data_create(self->context, &scalar, &self->dt));
    check(mf_data_fill(mf_root(self->context), self->dt, &zero));
    printf("device: %s\n", device);
}

static void host_close(host *self)
{
    script_close(&self->script);
    check(mf_finalize(self->context));
    mf_data_release(self->dt);
    mf_data_release(self->particles);
    mf_context_release(self->context);
    engine_close(&self->engine);
}

/* What the scripts should do, in C. */
static void step_expected(particle *particles, const struct stage *stage, double dt)
{
    for (particle *p = particles; p < particles + PARTICLES; p++) {
        p->vx += stage->ax * dt;
        p->vy += stage->ay * dt;
        p->x += p->vx * dt;
        p->y += p->vy * dt;
    }
}

static int count_wrong(const particle *seen, const particle *expected)
{
    int wrong = 0;
    for (int i = 0; i < PARTICLES; i++)
        wrong += !(fabs(seen[i].x - expected[i].x) + fabs(seen[i].y - expected[i].y) < 1e-9);
    return wrong;
}

int main(int argc, char **argv)
{
    static particle expected[PARTICLES];
    for (int i = 0; i < PARTICLES; i++)
        expected[i] = (particle){.vx = cos(i), .vy = 20 + sin(i)};

    host self;
    host_open(&self, expected);
    int frames = 0;
    for (size_t k = 0; k < sizeof stages / sizeof *stages; k++) {
        reload(&self, argc > 1 ? argv[1] : "examples/embed", stages[k].file);
        for (int left = FRAMES_PER_SCRIPT; left > 0; left--) {
            double dt = 1.0 / (58 + frames++ % 5);
            frame(&self, dt);
            step_expected(expected, &stages[k], dt);
        }
    }

    /* The only wait. On a GPU it is for the host's own stream alone. */
    if (self.engine.stream)
        engine_wait(&self.engine);
    else
        check(mf_sync(self.context));
    int wrong = count_wrong(self.engine.screen, expected);
    printf("%d frames, %d of %d particles wrong\n", frames, wrong, PARTICLES);
    host_close(&self);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
