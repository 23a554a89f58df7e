/* A yes or no that may be left unsaid. */
#pragma once

enum choice { CHOICE_DEFAULT, CHOICE_NO, CHOICE_YES };
