/* A picture of tasks and their edges, which keeps no data or kernel alive. */
#ifndef MF_CORE_LOWER_PICTURE_H
#define MF_CORE_LOWER_PICTURE_H

#include "core/lower/plan.h"

typedef struct mf_picture mf_picture;

mf_status mf_picture_create(mf_picture **out);
void mf_picture_destroy(mf_picture *picture);

/* Adds the tasks as they were recorded, ordered by their data after those added before. */
mf_status mf_picture_add_tasks(mf_picture *picture, const mf_list *list);

/* Draws the nodes and edges of a plan into an empty picture. */
mf_status mf_picture_add_plan(mf_picture *picture, const mf_plan *plan, const mf_list *list);

mf_status mf_picture_write(const mf_picture *picture, mf_text *out);

#endif
