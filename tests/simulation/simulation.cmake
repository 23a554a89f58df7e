# The deterministic simulation: see docs/simulation.md.
file(GLOB simulation_sources CONFIGURE_DEPENDS tests/simulation/*.c)
add_executable(simulation ${simulation_sources})
target_link_libraries(simulation server)

# The daemon's calls of these go to the functions of the same names with __wrap_ in front.
set(simulated
    pthread_create pthread_join pthread_self
    pthread_mutex_init pthread_mutex_destroy pthread_mutex_lock pthread_mutex_unlock
    pthread_cond_init pthread_cond_destroy pthread_cond_wait pthread_cond_clockwait
    pthread_cond_signal pthread_cond_broadcast sem_init sem_wait sem_post
    clock_gettime nanosleep getrandom system_boot_id log_line
    landing_of journal_doubts journal_has_expired)
list(TRANSFORM simulated PREPEND "LINKER:--wrap=")
target_link_options(simulation PRIVATE ${simulated})

# One seed is quick enough under a sanitizer. tests/run.sh runs the rest on an optimised build.
add_test(NAME simulation_one_seed COMMAND simulation --seed 4)
add_test(NAME simulation COMMAND simulation --commits 15000)
add_test(NAME simulation_repeats COMMAND simulation --seed 1000 --commits 1000 --twice)
set_tests_properties(simulation simulation_repeats PROPERTIES LABELS optimised)
foreach(rule read-back landing gaps key-age order)
  add_test(NAME simulation_misses_${rule} COMMAND simulation --break ${rule} --commits 100000)
  set_tests_properties(simulation_misses_${rule} PROPERTIES LABELS optimised)
endforeach()
