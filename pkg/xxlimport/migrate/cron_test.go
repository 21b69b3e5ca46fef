package migrate

import "testing"

func TestALooseCronBecomesWhatXXLJobReads(t *testing.T) {
	for given, want := range map[string]string{
		"0 0 9 ? * MON-FRI/2":     "0 0 9 ? * MON-FRI",
		"0 0 9 1 jan/3 ?":         "0 0 9 1 JAN ?",
		"0 0 9 ? * MONDAY-FRIDAY": "0 0 9 ? * MON",
		"0 5x 9 5C * ?x":          "0 5 9 5 * ?",
		"0 0 9 1-5W * ?":          "0 0 9 1-5 * ?",
		"0 1,,2 9 * * ?":          "0 1,2 9 * * ?",
		"0/0 */0 9 * * ?":         "0 * 9 * * ?",
		"0 99 9 98 * 2":           "0 * 9 ? * 2",
		"0-59/70 0 9 * * ?":       "0 0 9 * * ?",
		"0 0 9 * * ? 2030 x":      "0 0 9 * * ? 2030",
	} {
		if got := tidyCron(given); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}

func TestASoundCronIsLeftAsTyped(t *testing.T) {
	for _, cron := range []string{"0  0/5 22-2 ? nov-feb fri-mon", "0 0 9 15W * ?", "0 0 9 L-3W * ?", "0 0 9 ? * 6L", "0 0 9 ? * FRIL", "0 0 9 ? * MON#3", "/5 1-30/7 * * * ? 2027/2", ""} {
		if got := tidyCron(cron); got != cron {
			t.Errorf("%q became %q", cron, got)
		}
	}
}

func TestACronThatXXLJobRefusesIsNotMadeToFire(t *testing.T) {
	for _, cron := range []string{"0 0 9 ? * 3W", "0 0 9 7L * ?", "0 0 9 ? * TUE-6", "@every 9s"} {
		if got := tidyCron(cron); got != cron {
			t.Errorf("%q became %q", cron, got)
		}
	}
}
