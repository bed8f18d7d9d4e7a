//! Checking many values that share rows, in time that does not grow with what they share.
//!
//! A patch's frame has a checksum or a seal that covers its base's digest. So once a value is known
//! to be sound, the next patch on it is checked by itself, and their value is never put together.

use super::values::Values;
use crate::Result;
use crate::format::numbers;
use crate::format::seal::Sealer;
use crate::json::tokens;

impl Values {
    /// Fails where a load of the value would.
    pub(super) fn check(
        &self,
        channel: &str,
        number: i64,
        mut sealer: Option<&mut Sealer>,
    ) -> Result<()> {
        // Damage further back may lie in text that this value does not use, so only the value
        // itself can show that it is unsound.
        match self.check_patches(channel, number, sealer.as_deref_mut()) {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => self.check_whole(channel, number, sealer),
        }
    }

    fn check_whole(&self, channel: &str, number: i64, sealer: Option<&mut Sealer>) -> Result<()> {
        let (row, mut text) = (self.named(channel, number)?, Vec::new());
        let (_, window) = self.assemble(channel, number, sealer, &mut text)?;
        tokens::check(&text)?;
        row.window.set(window);
        row.sound.set(true);
        Ok(())
    }

    /// Whether the patches since the last sound value show that this one is sound too.
    fn check_patches(
        &self,
        channel: &str,
        number: i64,
        mut sealer: Option<&mut Sealer>,
    ) -> Result<bool> {
        let chain = self.chain(channel, number, |row| row.sound.get())?;
        // A compact patch is unpacked with its base's window, which an earlier branch may have
        // taken.
        let (mut window, is_compact) = (chain[0].window.take(), !numbers::is_mirrored(number));
        if !chain[0].sound.get() || (is_compact && window.is_none() && chain.len() > 1) {
            return Ok(false);
        }
        for link in chain.windows(2) {
            // Format 1's tails have no frame.
            let Some(packed) = link[1].open(Some(link[0]), sealer.as_deref_mut())? else {
                return Ok(false);
            };
            let window = window.get_or_insert_default();
            let patch = window.unpack(packed)?;
            if tokens::may_be_in(&patch) {
                return Ok(false);
            } else if is_compact {
                window.push(&patch);
            }
            link[1].sound.set(true);
        }
        chain[chain.len() - 1].window.set(window);
        Ok(true)
    }
}
