/* A compiled worker's side of the protocol in driver/workers.lua: jobs come as arguments, each
 * answers with one line, and the first failure ends the process. */
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

[[noreturn]] inline void fail(const std::string &cause)
{
    std::fprintf(stderr, "%s\n", cause.c_str());
    std::_Exit(EXIT_FAILURE);
}

struct Job {
    std::string workload;
    std::map<std::string, std::string> parameters;

    bool has(const std::string &key) const
    {
        return parameters.count(key) != 0;
    }

    const std::string &text(const std::string &key) const
    {
        if (!has(key))
            fail(workload + " needs the parameter " + key);
        return parameters.at(key);
    }

    long number(const std::string &key) const
    {
        return std::stol(text(key));
    }
};

struct Result {
    double time;                /* seconds per unit of work */
    std::vector<double> values; /* what every contender must agree on */
};

using Workloads = std::map<std::string, Result (*)(const Job &)>;

/* The median wall time of `run`, which must end by waiting for its work. */
template <typename Run>
double median_seconds(const Job &job, Run run)
{
    using Clock = std::chrono::steady_clock;
    for (long k = job.number("warmups"); k > 0; k--)
        run();
    std::vector<double> times;
    for (long k = job.number("runs"); k > 0; k--) {
        auto start = Clock::now();
        run();
        times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

/* Seconds per call. `run(count)` makes the calls and waits; a timed run makes enough of them to
 * last the job's `window` of milliseconds. */
template <typename Run>
double seconds_per_call(const Job &job, Run run)
{
    using Clock = std::chrono::steady_clock;
    run(1);
    auto start = Clock::now();
    run(2);
    double each = std::chrono::duration<double, std::milli>(Clock::now() - start).count() / 2;
    long count = 1 + (long)(job.number("window") / each);
    return median_seconds(job, [&] { run(count); }) / count;
}

inline std::vector<Job> parse_jobs(int count, char **arguments)
{
    std::vector<Job> jobs;
    for (int i = 1; i < count; i++) {
        std::string word = arguments[i];
        size_t equals = word.find('=');
        if (equals == std::string::npos)
            jobs.push_back({word, {}});
        else if (jobs.empty())
            fail("the parameter " + word + " comes before any workload");
        else
            jobs.back().parameters[word.substr(0, equals)] = word.substr(equals + 1);
    }
    return jobs;
}

inline int serve(int count, char **arguments, const Workloads &workloads)
{
    for (const Job &job : parse_jobs(count, arguments)) {
        if (workloads.count(job.workload) == 0)
            fail("no workload is called " + job.workload);
        Result result = workloads.at(job.workload)(job);
        std::printf("@ time=%.9g", result.time);
        for (double value : result.values)
            std::printf(" value=%.17g", value);
        std::printf("\n");
        std::fflush(stdout);
    }
    return EXIT_SUCCESS;
}
