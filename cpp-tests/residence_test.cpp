// A store can live anywhere in a program, and in its forked workers.
#include "fixture.h"

namespace tests {

class Residence : public StoreTest {
protected:
    /// Runs programs/residence.cpp, which must end well and quietly. Gives the threads it saved.
    std::string threads_saved_from(const std::string& place) {
        EXPECT_EQ(run_program(RESIDENCE_PROGRAM " " + place), "");
        return sql.run("SELECT string_agg(DISTINCT thread_id, ' ') FROM neograph_checkpoints");
    }
};

TEST_F(Residence, AGlobalEndsQuietly) { EXPECT_EQ(threads_saved_from("global"), "global"); }

TEST_F(Residence, AFunctionsStaticEndsQuietly) {
    EXPECT_EQ(threads_saved_from("static"), "static");
}

TEST_F(Residence, AThreadLocalEndsQuietlyOnAnyThread) {
    EXPECT_EQ(threads_saved_from("thread_local"), "other thread_local");
}

TEST_F(Residence, AStaticDestructorCanSave) {
    EXPECT_EQ(threads_saved_from("destructor"), "destructor farewell");
}

TEST_F(Residence, AStaticDestructorThatEncryptsAfterOpenSslHasShutDownGetsAnError) {
    EXPECT_NE(
        run_program(RESIDENCE_PROGRAM " destructor_after_openssl").find("OpenSSL has shut down"),
        std::string::npos);
    EXPECT_EQ(sql.run("SELECT string_agg(thread_id, ' ') FROM neograph_checkpoints"), "keys");
}

TEST_F(Residence, ForkedWorkersGetTheirOwnAnswersAndLeaveTheParentConnected) {
    EXPECT_EQ(threads_saved_from("fork"), "parent worker0 worker1 worker2 worker3");
}

}  // namespace tests
