/* Helpers for work of a tenth of a millisecond. Unlike OpenMP's, one that is not running holds nobody up. */
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#define POLLS_BEFORE_SLEEP 1500

static struct {
    pthread_mutex_t owner, lock;
    pthread_cond_t wake;
    Index helpers, parts;
    Share *share;
    const void *context;
    _Atomic Index untaken, unfinished, sleepers;
} team = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static _Thread_local Index team_size = 1;

void set_team_size(Index threads) { team_size = threads; }

static int take_part(void) {
    Index left = team.untaken;
    if (!left || !atomic_compare_exchange_strong(&team.untaken, &left, left - 1)) return left > 0;
    team.share(team.context, team.parts - left, team.parts);
    team.unfinished--;
    return 1;
}

/* Leaves the core to its other thread, or to another program. */
static int rest(void) {
#ifdef __x86_64__
    for (int i = 0; i < 100; i++) __builtin_ia32_pause();
#endif
    return sched_yield();
}

static void *help(void *unused) {
    for (;;) {
        for (int polls = 0; polls < POLLS_BEFORE_SLEEP; polls++) take_part() ? polls = 0 : rest();
        pthread_mutex_lock(&team.lock);
        team.sleepers++;
        while (!team.untaken) pthread_cond_wait(&team.wake, &team.lock);
        team.sleepers--;
        pthread_mutex_unlock(&team.lock);
    }
    return NULL;
}

static void start_helpers(Index count) {
    pthread_t thread;
    for (; team.helpers < count; team.helpers++)
        if (!pthread_create(&thread, NULL, help, NULL)) pthread_detach(thread);
}

#ifdef _WIN32 /* which has neither forks nor signal masks */
#define hire start_helpers
#else
static void forget_helpers(void) {
    team.helpers = 0, team.sleepers = 0;
    pthread_mutex_init(&team.lock, NULL), pthread_cond_init(&team.wake, NULL);
}

/* Signals stay with the program's own threads. */
static void hire(Index count) {
    sigset_t all, before;
    if (!team.helpers) pthread_atfork(NULL, NULL, forget_helpers);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    start_helpers(count);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
#endif

void in_parts(Share *share, const void *context, Index most) {
    Index parts = smaller(team_size, most);
    if (parts < 2 || pthread_mutex_trylock(&team.owner)) return share(context, 0, 1);
    if (team.helpers < parts - 1) hire(parts - 1);
    team.share = share, team.context = context, team.parts = parts, team.unfinished = parts;
    team.untaken = parts;
    if (team.sleepers) {
        pthread_mutex_lock(&team.lock);
        pthread_cond_broadcast(&team.wake);
        pthread_mutex_unlock(&team.lock);
    }
    while (take_part()) continue;
    while (team.unfinished) rest();
    pthread_mutex_unlock(&team.owner);
}
