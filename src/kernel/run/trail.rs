//! The choices that a run makes. A search repeats the run, changing the last choice that has another option.

struct Choice {
    taken: usize,
    options: usize,
    /// For a read: whether a write that it could wait for has been seen, which adds one more option.
    may_wait: bool,
}

#[derive(Default)]
pub struct Trail {
    choices: Vec<Choice>,
    position: usize,
}

/// Names a choice of the current run.
#[derive(Clone, Copy)]
pub struct ChoiceId(usize);

impl Trail {
    /// One of `options`; or `options` itself, to wait, once that has been allowed.
    pub fn choose(&mut self, options: usize) -> (usize, ChoiceId) {
        if self.position == self.choices.len() {
            self.choices.push(Choice { taken: 0, options, may_wait: false });
        }
        self.position += 1;
        (self.choices[self.position - 1].taken, ChoiceId(self.position - 1))
    }

    pub fn allow_waiting(&mut self, choice: ChoiceId) {
        self.choices[choice.0].may_wait = true;
    }

    /// Prepares the next run, unless every one has been made.
    pub fn advance(&mut self) -> bool {
        self.choices.truncate(std::mem::take(&mut self.position));
        while let Some(last) = self.choices.last_mut() {
            last.taken += 1;
            if last.taken < last.options + usize::from(last.may_wait) {
                return true;
            }
            self.choices.pop();
        }
        false
    }
}
