// Claims.
#include "arguments.h"
#include "impl.h"

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

rust::Box<bridge::Operation> claiming(const bridge::Handle& handle, const std::string& thread_id,
                                      const Store::ClaimOptions& options) {
    return bridge::request(handle, "claim",
                           {{"thread_id", thread_id},
                            {"ttl", options.ttl},
                            {"wait", options.wait},
                            {"at", options.at}});
}

}  // namespace

struct __attribute__((visibility("hidden"))) Store::Claim::Impl : bridge::Waiting {
    rust::Box<bridge::ClaimHandle> handle;
    std::string thread_id;

    static std::function<Claim(const bridge::Operation&)> reader(const bridge::Waiting& waiting) {
        return [waiting](const bridge::Operation& ended) {
            auto handle = bridge::read_claim(ended);
            std::string thread_id(handle->thread_id());
            Claim claim;
            claim.impl_.reset(new Impl{waiting, std::move(handle), std::move(thread_id)});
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
    return *impl_;
}

const std::string& Store::Claim::thread_id() const { return held().thread_id; }

void Store::Claim::check() const { held().wait(held().handle->check(), bridge::read_nothing); }

asio::awaitable<void> Store::Claim::check_async() const {
    return held().await(held().handle->check(), bridge::read_nothing);
}

void Store::Claim::release() { held().wait(held().handle->release(), bridge::read_nothing); }

asio::awaitable<void> Store::Claim::release_async() {
    return held().await(held().handle->release(), bridge::read_nothing);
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

}  // namespace pg_v1
}  // namespace neograph::graph
