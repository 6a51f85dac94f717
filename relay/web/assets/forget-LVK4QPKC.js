import{a as o}from"./chunk-ONQ42TUB.js";import"./chunk-MJ3ZQB72.js";import"./chunk-5V5DZTNA.js";export{o as forget};
