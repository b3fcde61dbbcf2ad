/* The elements that a generated kernel loads once, keeps in registers and stores at the end. */
#ifndef MF_CORE_TASKS_REGISTERS_H
#define MF_CORE_TASKS_REGISTERS_H

#include "core/tasks/body.h"

/* What a parameter has in place of a register's number. */
enum {
    MF_NO_REGISTER = UINT16_MAX
};

/* Whether two element parameters reach the same element at each index. */
bool mf_same_element(const mf_piece *a, const mf_parameter_layout *x, const mf_piece *b,
                     const mf_parameter_layout *y);

/* Gives each element a register, unless something else in the pieces may reach it and either
 * writes. The parameters are counted piece after piece, from `position`, and a register's number is
 * that of its first parameter. Returns the position after the last. */
size_t mf_assign_registers(const mf_piece *pieces, size_t count, size_t position,
                           uint16_t *registers);

#endif
