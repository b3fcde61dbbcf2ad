/* The sparse matrices of the compiled workers, as workloads/inputs.lua makes them. */
#pragma once

#include <cmath>
#include <fstream>
#include <sstream>

#include "../inputs.h"
#include "job.hpp"

/* Compressed rows, filled in order. */
struct Matrix {
    std::vector<int> starts{0};
    std::vector<int> columns;
    std::vector<double> values;
    std::vector<double> diagonal;

    int rows() const
    {
        return (int)starts.size() - 1;
    }

    void add(int column, double value)
    {
        columns.push_back(column);
        values.push_back(value);
        if (column == rows())
            diagonal.push_back(value);
    }

    void end_row()
    {
        starts.push_back((int)columns.size());
    }

    std::vector<double> inverse_diagonal() const
    {
        std::vector<double> inverses = diagonal;
        for (double &value : inverses)
            value = 1 / value;
        return inverses;
    }
};

inline Matrix poisson(int side)
{
    Matrix matrix;
    for (int row = 0; row < side * side; row++) {
        if (row >= side)
            matrix.add(row - side, -1);
        if (row % side > 0)
            matrix.add(row - 1, -1);
        matrix.add(row, 4);
        if (row % side < side - 1)
            matrix.add(row + 1, -1);
        if (row < side * (side - 1))
            matrix.add(row + side, -1);
        matrix.end_row();
    }
    return matrix;
}

/* Reads the one kind of file that the benchmark uses. */
inline Matrix read_symmetric(const std::string &path)
{
    std::ifstream file(path);
    std::string line;
    if (!std::getline(file, line) || line.find("coordinate real symmetric") == std::string::npos)
        fail(path + " is not a real symmetric coordinate file");
    while (std::getline(file, line) && line[0] == '%') {
    }
    size_t size = 0;
    std::istringstream(line) >> size;
    std::vector<std::map<int, double>> rows(size);
    int row;
    int column;
    double value;
    while (file >> row >> column >> value)
        rows.at(row - 1)[column - 1] = rows.at(column - 1)[row - 1] = value;
    Matrix matrix;
    for (const auto &entries : rows) {
        for (auto [at, entry] : entries)
            matrix.add(at, entry);
        matrix.end_row();
    }
    return matrix;
}

inline Matrix linear_system(const Job &job)
{
    return job.has("file") ? read_symmetric(job.text("file")) : poisson((int)job.number("side"));
}

/* The places of a square matrix's entries. Row lengths follow Pareto's law, with a median of 6. */
inline Matrix power_law(int n)
{
    Matrix matrix;
    for (int row = 0; row < n; row++) {
        double tail = 4 * std::pow(1 - draw_uniform(row, 101, 0, 1), -1 / 1.3);
        int length = (int)std::min(tail, n / 32.0);
        for (int k = 0; k < length; k++) {
            int gap = n / length;
            matrix.columns.push_back(k * gap + (int)(draw(matrix.columns.size(), 102) % gap));
        }
        matrix.end_row();
    }
    return matrix;
}
