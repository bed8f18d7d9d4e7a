// Submitting jobs and looking after them. Taking one is in claim.cpp.
#include "arguments.h"
#include "impl.h"
#include "members.h"

#include <array>

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

/// In the order of `JobState`.
constexpr std::array<std::string_view, 6> kJobStates{"queued", "running", "set_aside",
                                                     "done",   "stale",   "cancelled"};

auto submitting(const bridge::Handle& handle, const std::string& thread_id, const json& job,
                const Store::SubmitOptions& options) {
    return bridge::request(handle, "submit",
                           {{"thread_id", thread_id},
                            {"job", bridge::dump(job, "the job")},
                            {"at", options.at},
                            {"key", options.key}});
}

auto listing(const bridge::Handle& handle, const Store::JobQuery& it) {
    std::optional<std::vector<std::string>> after;
    if (it.after) after = {it.after->first, it.after->second};
    return bridge::request(handle, "jobs",
                           {{"thread_id", it.thread_id},
                            {"prefix", it.prefix},
                            {"state", bridge::name_of(it.state, kJobStates)},
                            {"after", after},
                            {"limit", it.limit}});
}

/// The operation that calls `method` for one job.
auto on_job(const bridge::Handle& handle, const char* method, const std::string& thread_id,
            const std::string& job_id) {
    return bridge::request(handle, method, {{"thread_id", thread_id}, {"job_id", job_id}});
}

template <typename Value>
Value read_value(const bridge::Operation& ended) {
    return bridge::read_json(ended).get<Value>();
}

std::vector<Store::JobInfo> read_jobs(const bridge::Operation& ended) {
    std::vector<Store::JobInfo> jobs;
    for (const json& from : bridge::read_json(ended)) {
        Store::JobInfo& to = jobs.emplace_back();
        bridge::take(from, "thread_id", to.thread_id);
        bridge::take(from, "job_id", to.job_id);
        bridge::take(from, "job", to.job);
        bridge::take(from, "state", to.state, kJobStates);
        bridge::take(from, "at", to.at);
        bridge::take(from, "attempts", to.attempts);
        bridge::take(from, "submitted_at", to.submitted_at);
    }
    return jobs;
}

std::optional<Store::JobInfo> read_job(const bridge::Operation& ended) {
    auto jobs = read_jobs(ended);
    if (jobs.empty()) return std::nullopt;
    return std::move(jobs.front());
}

}  // namespace

std::string Store::submit(const std::string& thread_id, const json& job,
                          const SubmitOptions& options) {
    return impl_->wait(submitting(*impl_->handle, thread_id, job, options),
                       read_value<std::string>);
}

asio::awaitable<std::string> Store::submit_async(const std::string& thread_id, const json& job,
                                                 const SubmitOptions& options) {
    return impl_->await([&] { return submitting(*impl_->handle, thread_id, job, options); },
                        read_value<std::string>);
}

std::vector<Store::JobInfo> Store::jobs(const JobQuery& query) {
    return impl_->wait(listing(*impl_->handle, query), read_jobs);
}

asio::awaitable<std::vector<Store::JobInfo>> Store::jobs_async(const JobQuery& query) {
    return impl_->await([&] { return listing(*impl_->handle, query); }, read_jobs);
}

std::optional<Store::JobInfo> Store::job(const std::string& thread_id, const std::string& job_id) {
    return impl_->wait(on_job(*impl_->handle, "jobs", thread_id, job_id), read_job);
}

asio::awaitable<std::optional<Store::JobInfo>> Store::job_async(const std::string& thread_id,
                                                                const std::string& job_id) {
    return impl_->await([&] { return on_job(*impl_->handle, "jobs", thread_id, job_id); },
                        read_job);
}

bool Store::retry_job(const std::string& thread_id, const std::string& job_id) {
    return impl_->wait(on_job(*impl_->handle, "retry_job", thread_id, job_id), read_value<bool>);
}

asio::awaitable<bool> Store::retry_job_async(const std::string& thread_id,
                                             const std::string& job_id) {
    return impl_->await([&] { return on_job(*impl_->handle, "retry_job", thread_id, job_id); },
                        read_value<bool>);
}

bool Store::cancel_job(const std::string& thread_id, const std::string& job_id) {
    return impl_->wait(on_job(*impl_->handle, "cancel_job", thread_id, job_id), read_value<bool>);
}

asio::awaitable<bool> Store::cancel_job_async(const std::string& thread_id,
                                              const std::string& job_id) {
    return impl_->await([&] { return on_job(*impl_->handle, "cancel_job", thread_id, job_id); },
                        read_value<bool>);
}

}  // namespace pg_v1
}  // namespace neograph::graph
