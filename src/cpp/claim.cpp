// Claims, with or without a job.
#include "arguments.h"
#include "impl.h"
#include "members.h"

#include <array>

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

/// In the order of `Progress`.
constexpr std::array<std::string_view, 3> kProgress{"none", "unfinished", "done"};

rust::Box<bridge::Operation> claiming(const bridge::Handle& handle, const std::string& thread_id,
                                      const Store::ClaimOptions& options) {
    std::optional<std::string> job;
    if (options.job) job = bridge::dump(*options.job, "the job");
    return bridge::request(handle, "claim",
                           {{"thread_id", thread_id},
                            {"ttl", options.ttl},
                            {"wait", options.wait},
                            {"at", options.at},
                            {"job", job}});
}

rust::Box<bridge::Operation> claiming(const bridge::Handle& handle,
                                      const Store::NextJobOptions& it) {
    return bridge::request(handle, "next_job",
                           {{"prefix", it.prefix}, {"ttl", it.ttl}, {"wait", it.wait}});
}

std::optional<Store::Job> job_of(const json& from) {
    if (from.is_null()) return std::nullopt;
    Store::Job job;
    bridge::take(from, "job_id", job.job_id);
    bridge::take(from, "job", job.job);
    bridge::take(from, "attempt", job.attempt);
    bridge::take(from, "progress", job.progress, kProgress);
    return job;
}

}  // namespace

struct __attribute__((visibility("hidden"))) Store::Claim::Impl : bridge::Waiting {
    rust::Box<bridge::ClaimHandle> handle;
    std::string thread_id;
    std::optional<Job> job;

    /// Reads the reply of `next_job`.
    static std::function<std::optional<Claim>(const bridge::Operation&)> job_reader(
        const bridge::Waiting& waiting) {
        return [waiting](const bridge::Operation& ended) -> std::optional<Claim> {
            auto handle = bridge::read_claim(ended);
            const json about = json::parse(bridge::view(handle->describe()));
            if (about.is_null()) return std::nullopt;
            Claim claim;
            claim.impl_.reset(new Impl{waiting, std::move(handle), about.value("thread_id", ""),
                                       job_of(about["job"])});
            return claim;
        };
    }

    /// Reads the reply of `claim`. Its caller knows the thread and the job, and so may do the work
    /// without ever calling the claim.
    static std::function<Claim(const bridge::Operation&)> reader(const bridge::Waiting& waiting) {
        return [read = job_reader(waiting)](const bridge::Operation& ended) {
            Claim claim = read(ended).value();
            claim.impl_->handle->accept();
            return claim;
        };
    }
};

Store::Claim::Claim() noexcept = default;
Store::Claim::Claim(Claim&&) noexcept = default;
Store::Claim& Store::Claim::operator=(Claim&&) noexcept = default;
Store::Claim::~Claim() = default;

const Store::Claim::Impl& Store::Claim::held() const {
    if (!impl_) throw std::logic_error("the claim is empty, or was moved from");
    impl_->handle->accept();
    return *impl_;
}

const std::string& Store::Claim::thread_id() const { return held().thread_id; }

const std::optional<Store::Job>& Store::Claim::job() const { return held().job; }

void Store::Claim::check() const { held().wait(held().handle->check(), bridge::read_nothing); }

asio::awaitable<void> Store::Claim::check_async() const {
    return held().await(held().handle->check(), bridge::read_nothing);
}

void Store::Claim::release() { held().wait(held().handle->release(), bridge::read_nothing); }

asio::awaitable<void> Store::Claim::release_async() {
    return held().await(held().handle->release(), bridge::read_nothing);
}

void Store::Claim::retry(std::chrono::milliseconds after) {
    held().wait(held().handle->retry(after.count()), bridge::read_nothing);
}

asio::awaitable<void> Store::Claim::retry_async(std::chrono::milliseconds after) {
    return held().await(held().handle->retry(after.count()), bridge::read_nothing);
}

Store::Claim Store::claim(const std::string& thread_id) { return claim(thread_id, {}); }

Store::Claim Store::claim(const std::string& thread_id, const ClaimOptions& options) {
    return impl_->wait(claiming(*impl_->handle, thread_id, options), Claim::Impl::reader(*impl_));
}

asio::awaitable<Store::Claim> Store::claim_async(const std::string& thread_id) {
    return claim_async(thread_id, {});
}

asio::awaitable<Store::Claim> Store::claim_async(const std::string& thread_id,
                                                 const ClaimOptions& options) {
    return impl_->await([&] { return claiming(*impl_->handle, thread_id, options); },
                        Claim::Impl::reader(*impl_));
}

std::optional<Store::Claim> Store::next_job(const NextJobOptions& options) {
    return impl_->wait(claiming(*impl_->handle, options), Claim::Impl::job_reader(*impl_));
}

asio::awaitable<std::optional<Store::Claim>> Store::next_job_async(const NextJobOptions& options) {
    return impl_->await([&] { return claiming(*impl_->handle, options); },
                        Claim::Impl::job_reader(*impl_));
}

}  // namespace pg_v1
}  // namespace neograph::graph
